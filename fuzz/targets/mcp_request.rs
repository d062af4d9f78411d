#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| bothy::fuzz::mcp_request(input));
