// Rust's "mutex" and "rwlock". See contend.h. quick_visit() takes the lock too, but is blameless.

use std::io::Read;
use std::sync::{mpsc, Arc, Barrier, Condvar, Mutex, RwLock};
use std::thread;
use std::time::Duration;

enum Table {
    Mutex(Mutex<u64>),
    RwLock(RwLock<u64>),
}

fn sleep_ms(time: u64) {
    thread::sleep(Duration::from_millis(time));
}

#[inline(never)]
fn hold_slowly(table: &Table) -> u64 {
    match table {
        Table::Mutex(lock) => {
            let mut value = lock.lock().unwrap();
            sleep_ms(10);
            *value += 1;
            *value
        }
        Table::RwLock(lock) => {
            let mut value = lock.write().unwrap();
            sleep_ms(10);
            *value += 1;
            *value
        }
    }
}

#[inline(never)]
fn wait_often(table: &Table) -> u64 {
    match table {
        Table::Mutex(lock) => *lock.lock().unwrap(),
        Table::RwLock(lock) => *lock.read().unwrap(),
    }
}

#[inline(never)]
fn quick_visit(table: &Table) -> u64 {
    match table {
        Table::Mutex(lock) => std::mem::take(&mut *lock.lock().unwrap()),
        Table::RwLock(lock) => std::mem::take(&mut *lock.write().unwrap()),
    }
}

#[inline(never)]
fn idle_on_condvar(pool: &(Mutex<()>, Condvar)) {
    drop(pool.1.wait(pool.0.lock().unwrap()));
}

#[inline(never)]
fn idle_on_channel(jobs: &mpsc::Receiver<()>) {
    jobs.recv().unwrap();
}

#[inline(never)]
fn idle_on_barrier(round_over: &Barrier) {
    round_over.wait();
}

#[inline(never)]
fn idle_in_park() {
    thread::park_timeout(Duration::from_millis(20));
}

fn start_repeating<T: Send + 'static>(state: T, step: fn(&T)) {
    thread::spawn(move || loop {
        step(&state);
        sleep_ms(1);
    });
}

fn main() {
    let table = Arc::new(match std::env::args().last().unwrap().as_str() {
        "mutex" => Table::Mutex(Mutex::new(0)),
        _ => Table::RwLock(RwLock::new(0)),
    });
    let pool = Arc::new((Mutex::new(()), Condvar::new()));
    let round_over = Arc::new(Barrier::new(2));
    let (sender, jobs) = mpsc::channel();

    start_repeating(table.clone(), |table| assert!(hold_slowly(table) > 0));
    start_repeating(table.clone(), |table| assert!(wait_often(table) < u64::MAX));
    start_repeating(table.clone(), |table| assert!(wait_often(table) < u64::MAX));
    start_repeating(table, |table| assert!(quick_visit(table) < u64::MAX));
    start_repeating(pool.clone(), |pool| idle_on_condvar(pool));
    start_repeating(jobs, idle_on_channel);
    start_repeating(round_over.clone(), |barrier| idle_on_barrier(barrier));
    start_repeating((), |_| idle_in_park());
    start_repeating((pool, sender, round_over), |(pool, sender, round_over)| {
        sleep_ms(20);
        pool.1.notify_one();
        sender.send(()).unwrap();
        idle_on_barrier(round_over);
    });

    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}
