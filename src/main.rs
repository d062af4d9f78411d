fn main() -> std::process::ExitCode {
    bothy::run()
}
