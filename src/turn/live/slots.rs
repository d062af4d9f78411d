//! The turn slots, each with its fixed buffer.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::limits::{DIRECT_TURNS_MAX, LIVE_TAIL_BYTES, TURNS_MAX};
use crate::mutex::lock;

pub type Buffer = heapless::String<LIVE_TAIL_BYTES>;
type Free = heapless::Vec<Box<Buffer>, TURNS_MAX>;
const _: () = assert!(DIRECT_TURNS_MAX <= TURNS_MAX);

#[derive(Clone)]
pub struct Slots {
    free: Arc<Mutex<Free>>,
    count: usize,
}

/// Free again when dropped, a panic included.
pub struct Slot {
    buffer: Option<Box<Buffer>>,
    slots: Slots,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { free: Arc::new(Mutex::new((0..count).map(|_| Box::default()).collect())), count }
    }

    fn free(&self) -> MutexGuard<'_, Free> {
        lock(&self.free)
    }

    pub fn busy(&self) -> usize {
        self.count - self.free().len()
    }

    pub fn take(&self) -> Option<Slot> {
        let mut buffer = self.free().pop()?;
        buffer.clear();
        Some(Slot { buffer: Some(buffer), slots: self.clone() })
    }
}

impl Slot {
    pub fn buffer(&mut self) -> &mut Buffer {
        self.buffer.as_mut().expect("a slot has its buffer until it is dropped")
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.slots.free().extend(self.buffer.take());
    }
}
