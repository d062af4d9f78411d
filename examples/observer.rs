//! bothy with an observer that prints each tool run and each ending on standard output.
//!
//! ```sh
//! cargo run --example observer -- serve
//! ```

use std::io;
use std::process::ExitCode;

use bothy::{Channel, Event, Observer};

struct LabBook;

impl Observer for LabBook {
    fn watching(&mut self, channel: &Channel) -> bool {
        !channel.name.ends_with("-private")
    }

    fn emit(&mut self, channel: &Channel, event: &Event) {
        let name = &channel.name;
        match event {
            Event::ToolStart { name: tool, arguments, .. } => {
                println!("{name:?} runs {tool} {arguments:?}");
            }
            Event::End { error: Some(error), .. } => println!("{name:?} failed: {error:?}"),
            Event::End { .. } => println!("{name:?} ended"),
            _ => {}
        }
    }
}

fn main() -> io::Result<ExitCode> {
    let _registered = bothy::observe(LabBook)?;
    Ok(bothy::run())
}
