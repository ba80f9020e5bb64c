//! Compiles a small language to x86-64 and runs it. Read `ir`, `emit` and `unwind`; `parse` is only a front end.

#![deny(unsafe_code)]
#![cfg_attr(not(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu")), allow(dead_code))]

mod emit;
mod ir;
mod parse;
mod unwind;

use ir::{Callee, FLOAT, INT, Prototype};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Two integers have no common factor with probability 6 / π². This counts such pairs up to a limit.
const SOURCE: &str = r#"
(fn int gcd (int a int b)
    (while b
        (set rest (% a b))
        (set a b)
        (set b rest))
    a)

(fn int determinant (int a int b int c  int d int e int f  int g int h int i)
    (+ (* a (- (* e i) (* f h))) (+ (* b (- (* f g) (* d i))) (* c (- (* d h) (* e g))))))

(fn float pi (int limit)
    (printf "The magic square has determinant %ld.\n" (determinant 8 1 6  3 5 7  4 9 2))
    (set coprime 0)
    (set a limit)
    (while a
        (set b limit)
        (while b
            (set coprime (+ coprime (< (gcd a b) 2)))
            (set b (- b 1)))
        (set a (- a 1)))
    (set pi (sqrt (/ (float (* 6 (* limit limit))) (float coprime))))
    (printf "%ld pairs up to %ld are coprime, so pi is about %.5f.\n" coprime limit pi)
    pi)
"#;

fn main() -> Result<()> {
    #[cfg(all(target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
    return run(SOURCE, 1000).map(drop);
    #[allow(unreachable_code)]
    Err("this example runs only on x86-64 Linux with glibc".into())
}

#[allow(unsafe_code)]
unsafe extern "C" {
    fn printf(format: *const std::ffi::c_char, ...) -> std::ffi::c_int;
}

extern "C-unwind" fn sqrt(x: f64) -> f64 {
    assert!(x >= 0.0, "{x} has no square root");
    x.sqrt()
}

/// Compiles a program and calls its last function, which takes an integer and gives a float.
fn run(source: &str, argument: i64) -> Result<f64> {
    let host = |address, param, is_variadic| Prototype {
        callee: Callee::Host(address),
        params: vec![param],
        is_variadic,
        result: param,
    };
    let imports = [("sqrt", host(sqrt as _, FLOAT, false)), ("printf", host(printf as _, INT, true))];
    let (procedures, last) = parse::program(source, imports.into())?;
    if (&last.params[..], last.result) != (&[INT], FLOAT) {
        return Err("the last function must take an integer and give a float".into());
    }
    let entry = emit::program(&procedures)?;

    // SAFETY: `entry` starts a function of the type just checked. The source must give `printf` what it asks for.
    #[allow(unsafe_code)]
    Ok(unsafe { std::mem::transmute::<*const u8, extern "C-unwind" fn(i64) -> f64>(entry)(argument) })
}

#[cfg(all(test, target_arch = "x86_64", target_os = "linux", target_env = "gnu"))]
mod tests {
    use super::{SOURCE, run};

    #[test]
    fn counts_coprime_pairs() {
        for limit in [1, 10, 100] {
            let pairs = (1..=limit).flat_map(|a| (1..=limit).map(move |b| (a, b)));
            let coprime = pairs.filter(|&(a, b)| (2..=a).all(|n| a % n != 0 || b % n != 0)).count();
            assert_eq!(run(SOURCE, limit).unwrap(), ((6 * limit * limit) as f64 / coprime as f64).sqrt());
        }
    }

    #[test]
    fn passes_and_keeps_more_values_than_there_are_registers() {
        let each = |form: &dyn Fn(i64) -> String| String::from_iter((1..=20).map(form));
        let (params, args) =
            (each(&|k| format!("int i{k} float f{k} ")), each(&|k| format!("(* n {k}) (float (% {k} 7))")));
        let sums = each(&|k| format!("(set sum (+ sum (* f{k} (float i{k}))))"));
        let source =
            format!("(fn float f ({params}) (set sum (sqrt f4)) {sums} sum) (fn float g (int n) (f {args}))");
        let expected = 2 + (1..=20).map(|k| k % 7 * 5 * k).sum::<i64>();
        assert_eq!(run(&source, 5).unwrap(), expected as f64);
    }

    #[test]
    fn printf_reads_arguments_from_registers_and_the_stack() {
        let (format, args) = ("%ld %.0f ".repeat(10), "n (float n) ".repeat(10));
        // The count is a C `int`, which fills only the low half of its register.
        let source = format!("(fn float f (int n) (float (printf \"{format}\n\" {args})))");
        assert_eq!(run(&source, 1234).unwrap() as i64 as i32, 20 * 5 + 1);
    }

    #[test]
    fn a_panic_unwinds_through_compiled_code() {
        let source =
            "(fn float f (int n) (+ (sqrt (float n)) (float n))) (fn float g (int n) (+ (f n) (f n)))";
        let panic = std::panic::catch_unwind(|| run(source, -4)).unwrap_err();
        assert_eq!(panic.downcast_ref::<String>().unwrap(), "-4 has no square root");
    }
}
