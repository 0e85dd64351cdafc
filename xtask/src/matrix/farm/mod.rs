//! Both vendors on a real build farm. Each build through the farm is compared with one that has no
//! wrapper, and sccache's statistics tell where each command ran.

mod servers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use duct::{Expression, cmd};

use self::servers::{Counts, Farm, Server, wait_for};
use super::{HEADER, LAUNCHER, RELOCATABLE, write_package};
use crate::corpus::work_folder;
use crate::run::quietly;
use crate::toolchains::Toolchain;
use crate::{find, fresh_folder, write};

/// It calls a device library, and has a variable whose name depends on the source's ID.
const MATHS: &str = "static __device__ int calls;
__global__ void maths(float *x) { x[threadIdx.x] = sinf(*x) + calls++; }";

/// A prefix map changes this name, also in a text that is preprocessed already.
const FILE_NAME: &str = "
#ifdef __HIPCC__
__global__ void name(const char **x) { *x = __builtin_FILE(); }
#endif";

/// Preprocessed text keeps `PACKING` as it is, so clang on a worker would ignore the pragma. nvcc
/// refuses it.
const MACRO_IN_PRAGMA: &str = "#define PACKING 1
#ifdef __HIPCC__
#pragma pack(PACKING)
#endif
struct Packed { char c; int i; };
__global__ void size(int *x) { *x = sizeof(Packed); }";

/// Clang warns of the double parentheses only if it cannot see that they come from a macro.
const WARNS_ON_WORKER: &str = "#define SAME(a, b) (a == b)
__global__ void same(int *x) { int y = *x; if (SAME(y, 1)) *x = 2; }";

const PLAIN_CPP: &str = "#define TWICE(x) ((x) + (x))
extern \"C\" int twice(int x) { int y = TWICE(x); return TWICE(y) / x; }";

pub fn run(tool: &Path) -> Result<String> {
    let root = fresh_folder(&work_folder().join("matrix/farm"))?;
    let mut trial = Trial {
        tool,
        farm: Farm::start(&root.join("servers"))?,
        root,
    };
    let hip = trial.every_kind_of_job("gfx90a", 3).context("HIP")?;
    let cuda = trial.every_kind_of_job("sm_80", 12).context("CUDA")?;
    trial.hip_with_debug_information().context("-g")?;
    trial.cuda_with_debug_information().context("-lineinfo")?;
    trial.amds_layout().context("AMD's layout")?;
    trial
        .changed_device_library()
        .context("a changed device library")?;
    trial.failed_jobs().context("failed jobs")?;
    trial.dying_worker().context("a dying worker")?;
    let release = quietly(&cmd!(trial.farm.sccache(), "--version"))?;
    Ok(format!(
        "{}; the worker ran {hip} commands for HIP and {cuda} for CUDA; the results equal the \
         local ones, also with a killed worker",
        release.trim()
    ))
}

struct Trial<'a> {
    tool: &'a Path,
    root: PathBuf,
    farm: Farm,
}

/// A crate, and what its builds run with.
struct Package {
    folder: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Trial<'_> {
    /// `on_worker` is how many of the commands must run there.
    fn every_kind_of_job(&self, target: &str, on_worker: u64) -> Result<u64> {
        let keys = format!(
            "archs = '{target}'\ndefines.BY_RULE = 1\n\
             hip.flags = '-ffile-prefix-map=kernels=mapped'\n\
             library.l = {{ sources = 'host/*.cu', runtime = 'none' }}\n\
             library.r = {{ sources = 'rdc/*.cu', runtime = 'none', rdc = true }}\n\
             library.plain.host-sources = 'plain.cpp'\n"
        );
        let package = self.package(target, &keys)?;
        package.write("kernels/maths.cu", &format!("{MATHS}{FILE_NAME}"))?;
        package.write("kernels/pragma.cu", MACRO_IN_PRAGMA)?;
        package.write("kernels/no_kernel.cu", "__device__ int variable;")?;
        package.write("host/launch.cu", &format!("{MATHS}{LAUNCHER}"))?;
        package.write("plain.cpp", PLAIN_CPP)?;
        for (name, code) in RELOCATABLE {
            package.write(&format!("rdc/{name}.cu"), code)?;
        }
        self.build_on_farm(&package, on_worker)?;

        quietly(&self.build(&package, "plain")?.env("GPU_BUILD_PLAIN", "1"))?;
        let bundle = |build| Ok::<_, anyhow::Error>(package.results(build)?.remove("farm.gpub"));
        let plain = bundle("plain")?.context("there is no bundle")?;
        ensure!(
            bundle("farm")? == Some(plain),
            "the plain commands give other images"
        );
        Ok(on_worker)
    }

    /// Preprocessed text has other columns, so clang must stay here.
    fn hip_with_debug_information(&self) -> Result<()> {
        let package = self.package("hip-debug", "archs = 'gfx90a'\nflags = '-g'\n")?;
        package.write("kernels/maths.cu", MATHS)?;
        self.build_on_farm(&package, 0)
    }

    /// nvcc records the time and size of a source, which a worker does not have. So only the code
    /// and its lines are compared.
    fn cuda_with_debug_information(&self) -> Result<()> {
        let package = self.package("cuda-debug", "archs = 'sm_80'\nflags = '-lineinfo'\n")?;
        package.write("kernels/maths.cu", MATHS)?;
        quietly(&self.farm_build(&package)?)?;
        self.expect_counts(2, 0)?;
        quietly(&self.build(&package, "local")?)?;
        let nvdisasm = Toolchain::Cuda13.compiler()?.with_file_name("nvdisasm");
        let listing = |build| {
            let cubin = package.results_folder(build).join("sm_80/maths.cubin");
            quietly(&cmd!(&nvdisasm, "--print-code", "--print-line-info", cubin))
        };
        let local = listing("local")?;
        ensure!(local.contains("maths.cu\", line"), "there are no lines");
        ensure!(listing("farm")? == local, "the farm changes the code");
        Ok(())
    }

    /// The compiler is reached through links, and has a configuration file. Then it is reached
    /// through a launcher, as in AMD's wheels.
    fn amds_layout(&self) -> Result<()> {
        let mut package = self.package("amd", "archs = 'gfx1100'\n")?;
        let compiler = Toolchain::NewestClang.compiler()?;
        let launcher = package.folder.join("clang++");
        let script = format!("#!/bin/sh\nexec {compiler:?} \"$@\"\n");
        write(&launcher, &script)?;
        quietly(&cmd!("chmod", "+x", &launcher))?;
        package.write("kernels/maths.cu", MATHS)?;
        for program in [compiler, launcher] {
            package.variables = vec![("HIPCC", program)];
            self.build_on_farm(&package, 1)?;
        }
        Ok(())
    }

    /// The worker has this compiler already, and sccache has an image of the same command.
    fn changed_device_library(&self) -> Result<()> {
        let rocm = Toolchain::Rocm.install()?;
        let mut package = self.package("device-library", "archs = 'gfx90a'\n")?;
        let bitcode = package.folder.join("bitcode");
        quietly(&cmd!(
            "cp",
            "-rL",
            rocm.join("usr/amdgcn/bitcode"),
            &bitcode
        ))?;
        package.variables.push(("HIP_DEVICE_LIB_PATH", bitcode));
        package.write("kernels/maths.cu", MATHS)?;
        self.build_on_farm(&package, 1)?;
        let before = package.results("farm")?;

        write(
            &package.folder.join("sin.c"),
            "float __ocml_sin_f32(float x) { return 7; }",
        )?;
        let args = "--target=amdgcn-amd-amdhsa -nogpulib -mcode-object-version=5 -O2 -emit-llvm \
                    -c sin.c -o bitcode/ocml.bc";
        quietly(&cmd(rocm.join("llvm/bin/clang"), args.split(' ')).dir(&package.folder))?;
        self.build_on_farm(&package, 1)?;
        ensure!(
            package.results("farm")? != before,
            "the image is the old one"
        );
        Ok(())
    }

    fn failed_jobs(&self) -> Result<()> {
        let package = self.package("failures", "archs = 'gfx90a'\nflags = '-Werror'\n")?;
        package.write("kernels/k.cu", WARNS_ON_WORKER)?;
        let log = quietly(&self.farm_build(&package)?)?;
        let warning = "the build farm could not compile kernels/k.cu [gfx90a]";
        ensure!(log.contains(warning), "there is no warning:\n{log}");
        self.compare_with_local(&package)?;

        package.write("kernels/k.cu", "__global__ void k() { missing(); }")?;
        let error = quietly(&self.farm_build(&package)?).err();
        let log = error.context("a wrong source compiles")?.to_string();
        let is_clear =
            log.contains("undeclared identifier 'missing'") && !log.contains("farm could");
        ensure!(is_clear, "the error is not the source's own:\n{log}");
        self.farm.take_counts().map(drop)
    }

    fn dying_worker(&mut self) -> Result<()> {
        for (target, commands) in [("gfx90a", 1), ("sm_80", 2)] {
            let package = self.package("dying", &format!("archs = '{target}'\n"))?;
            let edit = |number: u32| {
                package.write(
                    "kernels/k.cu",
                    &format!("{MATHS}\n__device__ int n = {number};"),
                )
            };
            edit(1)?;
            let build = self
                .farm_build(&package)?
                .stderr_to_stdout()
                .stdout_capture();
            let build = Server(build.unchecked().start()?);
            self.farm.kill_worker_in_a_job()?;
            wait_for("the build to end", || Ok(build.0.try_wait()?.is_some()))?;
            let output = build.0.wait()?;
            let log = String::from_utf8_lossy(&output.stdout);
            ensure!(output.status.success(), "the build failed:\n{log}");
            let counts = self.farm.take_counts()?;
            ensure!(
                counts.taken_back > 0,
                "the worker died too late: {counts:?}"
            );
            self.compare_with_local(&package)?;

            // The scheduler still lists the dead worker.
            edit(2)?;
            quietly(&self.farm_build(&package)?)?;
            self.expect_counts(0, commands)?;
            self.compare_with_local(&package)?;

            self.farm.start_worker()?;
            edit(3)?;
            self.build_on_farm(&package, commands)?;
        }
        Ok(())
    }

    /// Builds through the farm, which must run `on_worker` commands with no failure.
    fn build_on_farm(&self, package: &Package, on_worker: u64) -> Result<()> {
        let log = quietly(&self.farm_build(package)?)?;
        let is_expected = |line: &&str| line.contains("`no_kernel` has no kernel");
        let mut warnings = log.lines().filter(|line| line.contains("warning"));
        ensure!(
            warnings.all(|line| is_expected(&line)),
            "the build warns:\n{log}"
        );
        self.expect_counts(on_worker, 0)?;
        self.compare_with_local(package)
    }

    fn expect_counts(&self, on_worker: u64, taken_back: u64) -> Result<()> {
        let (counts, log) = (self.farm.take_counts()?, self.farm.clients_log());
        let expected = Counts {
            on_worker,
            taken_back,
        };
        ensure!(
            counts == expected,
            "expected {expected:?}, and got {counts:?}\n{log}"
        );
        Ok(())
    }

    fn compare_with_local(&self, package: &Package) -> Result<()> {
        quietly(&self.build(package, "local")?)?;
        let (local, remote) = (package.results("local")?, package.results("farm")?);
        ensure!(local.keys().eq(remote.keys()), "the farm gives other files");
        for (name, bytes) in &local {
            ensure!(remote[name] == *bytes, "the farm changes {name}");
        }
        Ok(())
    }

    fn farm_build(&self, package: &Package) -> Result<Expression> {
        let build = self.build(package, "farm")?;
        Ok((self.farm.client_of(build)).env("GPU_BUILD_WRAPPER", self.farm.sccache()))
    }

    /// Each `name` has a target folder and a cache of its own.
    fn build(&self, package: &Package, name: &str) -> Result<Expression> {
        let mut command = cmd!(self.tool, "--kernels-only", "--target-dir", name)
            .dir(&package.folder)
            .env("GPU_BUILD_CACHE", self.root.join(format!("cache-{name}")));
        // The value that is set first wins.
        for (name, value) in &package.variables {
            command = command.env(name, value);
        }
        command = command
            .env("HIPCC", Toolchain::Rocm.compiler()?)
            .env("NVCC", Toolchain::Cuda13.compiler()?);
        if name != "farm" {
            command = command.env_remove("GPU_BUILD_WRAPPER");
        }
        let unwanted = ["ROCM_PATH", "HIP_PATH", "GPU_ARCHS"].into_iter();
        Ok(unwanted.fold(command, |command, name| command.env_remove(name)))
    }

    fn package(&self, name: &str, keys: &str) -> Result<Package> {
        let folder = fresh_folder(&self.root.join(name))?;
        write_package(&folder, "farm", keys)?;
        write(&folder.join("src/lib.rs"), "")?;
        Ok(Package {
            folder,
            variables: Vec::new(),
        })
    }
}

impl Package {
    fn write(&self, path: &str, code: &str) -> Result<()> {
        let header = if path.ends_with(".cu") { HEADER } else { "" };
        write(&self.folder.join(path), &format!("{header}{code}\n"))
    }

    fn results_folder(&self, build: &str) -> PathBuf {
        self.folder.join(build).join("gpu/debug/farm")
    }

    /// The bundle and the archives of a build, by their names.
    fn results(&self, build: &str) -> Result<BTreeMap<String, Vec<u8>>> {
        let folder = self.results_folder(build);
        let mut files = BTreeMap::new();
        for path in [find(&folder, "*.gpub")?, find(&folder, "*.a")?].concat() {
            let name = path.strip_prefix(&folder)?.display().to_string();
            files.insert(name, fs_err::read(path)?);
        }
        ensure!(!files.is_empty(), "{} has no result", folder.display());
        Ok(files)
    }
}
