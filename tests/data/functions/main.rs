// Calls each function of `plain.c` and `classes.cpp` through its generated declaration.
mod kernels;

use core::ffi::{c_char, c_long, c_ulong, c_void};
use core::ptr::null_mut;

use kernels::api::*;

extern "C" fn done(_: *mut Hooks, point: Point) -> i32 {
    point.y as i32 * 10 + point.n
}

fn main() {
    let _: unsafe extern "C" fn(bool, c_char, i8, u16, c_long, c_ulong, i64, usize, f32, f64) -> f64 = scalars;
    let _: unsafe extern "C" fn(*mut [f32; 2], *const *const i32, *mut c_void, *mut c_void) -> i32 = r#match;
    let built = OpsBuilt { id: 3, scale: 2.0 };
    let mut out = 0;
    unsafe {
        assert_eq!(scalars(true, 2, -4, 8, -16, 32, 1 << 40, 128, 0.5, 0.25), (1_i64 << 40) as f64 + 151.75);
        assert_eq!(moved(Point { x: 1.0, y: 2.0, n: 5 }, Op::NEGATE), Point { x: 2.0, y: 1.0, n: 2 });
        assert_eq!(last(Span { from: [1.0, 2.0].as_ptr(), count: 2, tag: [0, 0, 4] }), 6.0);
        assert_eq!(doubled(Big { values: [1.0; 9], last: -4 }).last, -8);
        let flags = Flags([0b1010, 0, 0, 0, 10, 0, 0, 0]);
        assert_eq!(opaque(flags, Word(100_i32.to_ne_bytes()), Packed { c: 0, i: 1000 }), 1115);
        assert_eq!(call(None, &mut Hooks { done: Some(done) }), 23);
        assert_eq!(sum(3, 1, 20, 300), 321);
        assert_eq!(r#match([[0.0, 0.0], [0.0, 10.0]].as_mut_ptr(), &[100].as_ptr(), null_mut(), null_mut()), 112);
        assert_eq!((first_config(&ConfigAgain { a: 4 }), second_config(&Config { b: 0.5 })), (4, 0.5));
        assert_eq!((nothing(), old_style(0.5_f64, 2_i32), cloned(1)), (1, 2.5, 2));
        assert_eq!(still_in_registers(Moves { inner: MoveOnly { n: 4 } }, Mixed { n: 2 }), 42);
        assert_eq!(points_to_half2(&Halves { n: 6, ..std::mem::zeroed() }, FunctionPointer([0; 8])), 6);
        let row = OpsRowF32_3 { values: [0.0, 0.0, 4.0] };
        assert_eq!((in_namespace(OpsMode::Slow, row, &built, &mut out), out), (8.0, 203));
        assert_eq!(by_value(built, 0), 6.0);
        assert_eq!(run_engine(open_engine()), 7);
    }
}
