// Takes a pthread mutex through an inlined method.
mod store {
    extern "C" {
        fn pthread_mutex_lock(mutex: *mut [u64; 5]) -> i32;
        fn pthread_mutex_unlock(mutex: *mut [u64; 5]) -> i32;
    }

    static mut LOCK: [u64; 5] = [0; 5];

    struct Table;

    impl Table {
        #[inline(always)]
        fn insert() -> i32 {
            unsafe {
                let lock = std::ptr::addr_of_mut!(LOCK);
                pthread_mutex_lock(lock) + pthread_mutex_unlock(lock)
            }
        }
    }

    #[inline(never)]
    pub fn commit() -> i32 {
        Table::insert()
    }
}

fn main() {
    std::process::exit(store::commit());
}
