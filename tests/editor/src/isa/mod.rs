regdefs::machine!(pub mod cpu = "cpu.toml");

macro_rules! wrapper {
    ($name:ident) => {
        regdefs::machine!(pub mod $name = "wrapped.toml");
    };
}
