//! Writes the descriptions that tests put through the real macro but nobody should keep by hand.

mod gcc;
mod largest;
mod small;

use std::{env, error::Error, fs, path::Path};

#[derive(serde::Deserialize)]
struct Oracle {
    inputs: gcc::Inputs,
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=data/oracles/gcc-12");
    let out = env::var("OUT_DIR")?;
    let out = Path::new(&out);
    let mut calls = String::new();
    let mut add = |name: &str, description: String| {
        calls += &format!("regdefs::machine!(pub mod {} = \"{name}.toml\");\n", name.replace('-', "_"));
        fs::write(out.join(format!("{name}.toml")), description)
    };
    for entry in fs::read_dir("data/oracles/gcc-12")? {
        let path = entry?.path();
        let oracle: Oracle = serde_json::from_slice(&fs::read(&path)?)?;
        add(&path.file_stem().unwrap_or_default().to_string_lossy(), oracle.inputs.description()?)?;
    }
    fs::write(out.join("gcc.rs"), calls)?;

    for (name, shape) in largest::SHAPES {
        fs::write(out.join(format!("{name}.toml")), largest::description(shape))?;
    }
    fs::write(out.join("largest.rs"), "regdefs::machine!(pub mod largest = \"strided.toml\");")?;

    small::write(out)?;

    // Each of these pages is one description and one program, both in pieces.
    for (name, description, result) in
        [("format", "cpu.toml", ""), ("tutorial", "pico.toml", "[listing, assembly]")]
    {
        println!("cargo::rerun-if-changed=../docs/{name}.md");
        let page = fs::read_to_string(format!("../docs/{name}.md"))?;
        let blocks =
            |language| String::from_iter(page.split("```").filter_map(|block| block.strip_prefix(language)));
        fs::write(out.join(description), blocks("toml"))?;
        fs::write(out.join(format!("{name}.rs")), format!("{{{}{result}}}", blocks("rust")))?;
    }
    Ok(())
}
