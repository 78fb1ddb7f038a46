// Rust locks in static storage. Prints what expect.h does.
// OnceLock is still unstable in the compiler of Debian 12.
#![allow(stable_features)]
#![feature(once_cell)]
use std::sync::{Mutex, OnceLock, RwLock};

extern "C" {
    static __ehdr_start: u8;
}

struct Cache {
    entries: Mutex<Vec<u64>>,
    index: RwLock<u32>,
}

static PLAIN: Mutex<u64> = Mutex::new(0);
static STRIPES: [Mutex<u8>; 2] = [Mutex::new(0), Mutex::new(0)];
static BOTH: (Mutex<u8>, Mutex<u8>) = (Mutex::new(0), Mutex::new(0));
static LATE: OnceLock<Cache> = OnceLock::new();
static CACHE: Cache = new_cache();

const fn new_cache() -> Cache {
    Cache { entries: Mutex::new(Vec::new()), index: RwLock::new(0) }
}

fn expect<T>(lock: &T, name: &str) {
    let vaddr = lock as *const T as usize - unsafe { &__ehdr_start } as *const u8 as usize;
    println!("{:x} {} {}", vaddr, std::mem::size_of::<T>(), name);
}

fn main() {
    expect(&PLAIN, "statics::PLAIN");
    expect(&STRIPES, "statics::STRIPES");
    expect(&BOTH.1, "statics::BOTH.1");
    expect(&CACHE.entries, "statics::CACHE.entries");
    expect(&CACHE.index, "statics::CACHE.index");
    expect(&LATE.get_or_init(new_cache).index, "statics::LATE.index");
}
