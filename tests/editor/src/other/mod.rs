regdefs::machine!(pub mod coprocessor = "cpu.toml");

wrapper!(wrapped);
