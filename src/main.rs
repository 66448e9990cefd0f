fn main() -> std::process::ExitCode {
    stackgate::main()
}
