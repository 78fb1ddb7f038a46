locks:
  - {name: loader, variable: loader_mutex, level: 0, global: true}
  - {name: domain, init: domain_create, level: 1}
  - name: cache
    variable: &caches "cache_*"
allow:
  - {acquire: domain, holding: domain, at: reserve_code}
assert:
  - {at: cache_evict, holds: cache}
  - {at: run_callback, not_holds: loader}
  - {at: write_log, holds_none: true}
functions:
  - {acquire: spin_take, try_acquire: spin_try, release: spin_drop, arg: 0, try_success: 0}
  - acquire_shared: Gate::enter
    try_acquire_shared: Gate::try_enter
    release_shared: Gate::leave
    init: Gate::Gate
    destroy: Gate::~Gate
    name: gate
    recursive: yes
spans: [handle_request, *caches]
skip_frames: ["my_lock*"]
