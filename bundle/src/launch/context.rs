//! Opens devices, and holds what all users of one device share.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::queue::{Fence, Queue};
use super::reclaim::Dropped;
use super::tracker::{Access, Span, Tracker, Users};
use super::vendor::Driver;
use super::{Error, Limits, calls};
use crate::driver::{self, Device};
use crate::{Backend, Bundle, Target, lock};

/// The open devices, by backend and index.
static OPEN: Mutex<BTreeMap<(Backend, u32), Weak<Shared>>> = Mutex::new(BTreeMap::new());

/// A GPU that is ready for work. Its clones, buffers, modules and streams keep it open, and any
/// thread may use them.
///
/// It is the device's primary context, which cudarc and the vendors' runtimes use too. So their
/// memory and streams work here.
#[derive(Clone)]
pub struct Context {
    device: Arc<Device>,
    shared: Arc<Shared>,
}

/// There is one of these for each open device, since a buffer of one context may be given to a
/// module of another.
pub(super) struct Shared {
    pub driver: Arc<Driver>,
    pub limits: Limits,
    /// Carries the blocking copies that must follow the default stream's work.
    pub after_default: Queue,
    /// Carries the blocking copies of memory that no kernel has had. It follows nothing.
    pub independent: Queue,
    /// The queue of each `Stream`, and of each dropped one that may still have work.
    queues: Mutex<Vec<Arc<Queue>>>,
    /// How many queues were left when those of dropped streams were last closed.
    kept_queues: AtomicUsize,
    tracker: Mutex<Tracker>,
    pub dropped: Mutex<Dropped>,
    /// Whether a kernel has been launched in another library's stream since the device was idle.
    pub has_raw_launches: AtomicBool,
}

impl Context {
    /// Opens each device for which `bundle` has code, in a module or in a library. It passes over
    /// the others, such as an integrated GPU.
    ///
    /// The list is never empty. If there is no such device, the error says why.
    pub fn all(bundle: &Bundle) -> Result<Vec<Self>, Error> {
        if bundle.is_stub() {
            return Err(crate::Error::Stub.into());
        }
        let mut targets: BTreeSet<Target> = bundle.library_targets()?;
        targets.extend(bundle.images()?.map(|image| image.target()));
        let found = driver::try_devices()?;
        let is_served = |device: &&Device| device.best(targets.iter().copied()).is_some();
        if found.iter().any(|device| is_served(&device)) {
            return found.iter().filter(is_served).map(Self::new).collect();
        }
        let is_missing =
            |backend: &&Backend| found.iter().all(|device| device.backend() != **backend);
        let explain = |backend: &Backend| (*backend, driver::devices_of(*backend).err());
        Err(Error::NoDevice {
            missing: Backend::ALL
                .iter()
                .filter(is_missing)
                .map(explain)
                .collect(),
            targets: targets.into_iter().collect(),
            found,
        })
    }

    /// Opens one of [`driver::try_devices`].
    pub fn new(device: &Device) -> Result<Self, Error> {
        let id = (device.backend(), device.index);
        let mut open = lock(&OPEN);
        let shared = match open.get(&id).and_then(Weak::upgrade) {
            Some(shared) => shared,
            None => {
                let shared = Arc::new(Shared::open(device)?);
                open.insert(id, Arc::downgrade(&shared));
                shared
            }
        };
        let device = Arc::new(device.clone());
        Ok(Self { device, shared })
    }

    /// The device that it was opened on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// What the device has, and what a launch may ask of it.
    pub fn limits(&self) -> &Limits {
        &self.shared.limits
    }

    /// How many bytes of the device's memory are free now.
    pub fn free_memory(&self) -> Result<usize, Error> {
        self.shared.free_if_idle();
        Ok(self.shared.driver.memory()?.0)
    }

    /// Waits for all of the device's work. A kernel's fault shows as an error here.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.shared.synchronize("wait for the device")
    }

    /// Runs `work` with this device as the thread's current one, as a library's launcher and the
    /// driver's own functions need. The earlier device is current again afterwards.
    pub fn with_current<R>(&self, work: impl FnOnce() -> R) -> Result<R, Error> {
        self.shared.driver.with_current(&"select the device", work)
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.shared
    }

    pub(super) fn check_same_device(
        &self,
        other: &Self,
        operation: impl Display,
    ) -> Result<(), Error> {
        match [self, other].map(|context| context.shared.driver.id()) {
            [first, second] if first == second => Ok(()),
            devices => Err(Error::MixedDevices {
                operation: operation.to_string(),
                devices,
            }),
        }
    }
}

pub(super) fn open_devices() -> Vec<Arc<Shared>> {
    lock(&OPEN).values().filter_map(Weak::upgrade).collect()
}

impl Shared {
    fn open(device: &Device) -> Result<Self, Error> {
        let driver = Arc::new(Driver::open(device.backend(), device.index)?);
        Ok(Self {
            limits: Limits::of(&driver)?,
            after_default: Queue::new(&driver, calls::STREAM_BLOCKING)?,
            independent: Queue::new(&driver, calls::STREAM_NON_BLOCKING)?,
            driver,
            queues: Mutex::default(),
            kept_queues: AtomicUsize::new(0),
            tracker: Mutex::default(),
            dropped: Mutex::default(),
            has_raw_launches: AtomicBool::new(false),
        })
    }

    pub fn tracker(&self) -> MutexGuard<'_, Tracker> {
        lock(&self.tracker)
    }

    /// Records that the work before `end` uses these spans.
    pub fn add_uses(&self, uses: impl IntoIterator<Item = (Span, Access)>, end: &Arc<Fence>) {
        let mut tracker = self.tracker();
        for (span, access) in uses {
            tracker.add_use(span, access, end);
        }
    }

    pub fn new_queue(&self) -> Result<Arc<Queue>, Error> {
        let queue = Arc::new(Queue::new(&self.driver, calls::STREAM_BLOCKING)?);
        let mut queues = lock(&self.queues);
        let mut closed = BTreeSet::new();
        // `hipStreamDestroy` waits, so the queue of a dropped stream is kept until it is idle. The
        // driver is asked only when the list has doubled, which keeps the cost of a stream constant.
        if queues.len() >= 2 * self.kept_queues.load(Ordering::Relaxed) {
            let is_finished = |queue: &mut Arc<Queue>| {
                Arc::strong_count(queue) == 1 && queue.is_idle().unwrap_or(false)
            };
            closed.extend(queues.extract_if(.., is_finished).map(|queue| queue.id));
            self.kept_queues.store(queues.len(), Ordering::Relaxed);
        }
        queues.push(Arc::clone(&queue));
        drop(queues);
        if !closed.is_empty() {
            self.tracker().remove_queues(&closed);
        }
        Ok(queue)
    }

    pub fn open_queues(&self) -> Vec<Arc<Queue>> {
        lock(&self.queues).clone()
    }

    /// The streams among `users` that may still have work.
    pub fn queues_of(&self, users: &Users) -> Vec<Arc<Queue>> {
        let mut queues = self.open_queues();
        queues.retain(|queue| users.every_stream || users.streams.contains(&queue.id));
        queues
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Context").field(self.device()).finish()
    }
}
