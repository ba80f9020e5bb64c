//! Runs `cargo doc` on two bundled descriptions and on one full of markup, and reads the pages.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, sync::LazyLock};

/// The folder of the crate's pages. Building them with warnings denied is part of every test.
static PAGES: LazyLock<PathBuf> = LazyLock::new(|| {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
    fs::create_dir_all(root.join("src")).unwrap();
    fs::copy(checkout.join("Cargo.lock"), root.join("Cargo.lock")).unwrap();
    let manifest = format!(
        "workspace = {{}}\npackage = {{ name = 'pages', edition = '2024' }}\n\
         dependencies.regdefs = {{ path = {:?}, default-features = false }}",
        checkout.join("regdefs")
    );
    fs::write(root.join("Cargo.toml"), manifest).unwrap();
    let files = [
        "machine-descriptions/x86.toml",
        "machine-descriptions/arm.toml",
        "machine-descriptions/powerpc.toml",
        "tests/tests/bundled_machines/markup.toml",
    ];
    let calls = files.map(|file| {
        let file = checkout.join(file);
        format!("regdefs::machine!(pub mod {} = {file:?});\n", file.file_stem().unwrap().display())
    });
    let header = "//! Pages.\n#![deny(warnings, missing_docs, rustdoc::all)]\n";
    fs::write(root.join("src/lib.rs"), header.to_owned() + &calls.concat()).unwrap();
    // The heapless crate of the `descriptions` tests builds there too, so the macro is compiled once.
    let built = root.with_file_name("heapless").join("target");
    let mut cargo = Command::new(env!("CARGO"));
    let output =
        cargo.args(["doc", "--offline", "--no-deps", "--target-dir"]).arg(&built).current_dir(&root).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    built.join("doc/pages")
});

/// Each page of a machine, with what it holds below rustdoc's own heading.
fn pages(machine: &str) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for folder in ["", "registers", "classes", "types", "conventions", "modes", "features"] {
        for entry in fs::read_dir(PAGES.join(machine).join(folder)).unwrap() {
            let path = entry.unwrap().path();
            if path.extension().is_some_and(|extension| extension == "html") {
                found.push((path.clone(), content(&path)));
            }
        }
    }
    found
}

fn content(page: impl AsRef<Path>) -> String {
    let html = fs::read_to_string(PAGES.join(page)).unwrap();
    html.split_once("id=\"main-content\"").unwrap().1.to_owned()
}

/// What a reader sees, with a space for each tag. It leaves `<`, `>` and `&` as rustdoc spells them.
fn text(html: &str) -> String {
    let mut text =
        html.split('<').filter_map(|tag| Some(tag.split_once('>')?.1)).collect::<Vec<_>>().join(" ");
    for c in (' '..='~').filter(|c| !"<>&".contains(*c)) {
        text = text.replace(&format!("&#{};", c as u32), &c.to_string());
    }
    text.replace("&quot;", "\"").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn says(page: &str, phrases: &[&str]) {
    let text = text(&content(page));
    for phrase in phrases {
        assert!(text.contains(phrase), "{page} lacks `{phrase}`:\n{text}");
    }
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn every_link_leads_to_a_page() {
    for machine in ["x86", "arm", "powerpc", "markup"] {
        let mut count = 0;
        for (path, html) in pages(machine) {
            for link in html.split("href='").skip(1).map(|rest| rest.split_once('\'').unwrap().0) {
                assert!(path.with_file_name(link).is_file(), "{} links to {link}", path.display());
                count += 1;
            }
        }
        assert!(count > 100, "{machine}");
    }
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn pages_name_their_relatives() {
    let rdx =
        ["DWARF 2 in m32 ; 1 in m64", "Views edx , dx , dl , dh", "Classes DREG , AD_REGS", "sysv Call-used"];
    says("x86/registers/constant.RDX.html", &rdx);
    says("x86/registers/constant.AH.html", &["Bits 8–15 of rax", "Encoding 4", "Overlaps eax , ax , al"]);
    says("x86/registers/constant.R16.html", &["Requires m64 , with apx"]);
    says("x86/classes/constant.AD_REGS.html", &["Within Q_REGS , LEGACY_REGS", "Contains AREG , DREG"]);
    says(
        "x86/index.html",
        &["win64 in m64", "Low 128 bits saved zmm6 – zmm15", "rsp ● ● ● ● ● ● ● r8 – r11"],
    );
    says("arm/registers/constant.Q1.html", &["The run s4 , s5 , s6 , s7", "Overlaps d2 , d3"]);
    says("arm/classes/constant.VFP_HI_REGS.html", &["d16 – d31"]);
    says("arm/registers/constant.IP.html", &["Another name for r12"]);
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn a_convention_shows_how_each_type_is_passed() {
    says(
        "powerpc/conventions/constant.ELFV2.html",
        &["by its offset", "if in no struct", "just below the arguments"],
    );
    let win64 = [
        "f32 , f64 in zmm0 – zmm3 the nth value takes the nth register; a variadic call copies each to rcx",
        "i128 , f80 , v128 , v256 , v512 by reference",
        "Address of a result passed as the first argument; returned as a result",
    ];
    says("x86/conventions/constant.WIN64.html", &win64);
    says("arm/conventions/constant.AAPCS_VFP.html", &["later values fill gaps", "in a variadic call"]);
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn the_picture_has_each_class_and_each_direct_inclusion() {
    use regdefs_machines::x86::MACHINE;
    let classes = || MACHINE.classes().filter(|&class| !MACHINE.members(class).is_empty());
    let within = |a, b| a != b && MACHINE.is_subclass(a, b);
    let direct = |a, b| within(a, b) && !classes().any(|c| within(a, c) && within(c, b));
    let lines = classes().flat_map(|a| classes().filter(move |&b| direct(a, b))).count();
    let html = content("x86/index.html");
    assert_eq!(
        (html.matches("<rect ").count(), html.matches("<path d='").count()),
        (classes().count(), lines)
    );
}

#[test]
#[ignore = "slow; .ci/run runs it"]
fn prose_and_names_stay_text() {
    for (path, html) in pages("markup") {
        for tag in [
            "<b>",
            "<em>",
            "<script>",
            "<img",
            "<ol>",
            "<pre class=\"rust rust-example",
            "=\"https://example",
        ] {
            assert!(!html.contains(tag), "{} has {tag}", path.display());
        }
    }
    let phrases = [
        "# Not a heading, &lt;b&gt;not bold&lt;/b&gt;, *not emphasis*, [not a link], [`nor::this`], a[0]",
        "https://example.com/a_b_c &amp;amp; \"quotes\" -- 1.",
        "``` compile_error!(\"not a doctest\"); ```",
        "| not | a table | |---|---|",
        "`unclosed \\ \u{fffd} \u{fffd} 汉字",
    ];
    says("markup/index.html", &phrases);
}
