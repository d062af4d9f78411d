//! Gives the linker `cross/layout.ld`, in optimised static builds. It only saves memory.

fn main() {
    println!("cargo::rerun-if-changed=cross/layout.ld");
    let variable = |name| std::env::var(name).unwrap_or_default();
    if variable("CARGO_CFG_TARGET_ENV") == "musl" && variable("PROFILE") == "release" {
        println!("cargo::rustc-link-arg-bins=-T{}/cross/layout.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
