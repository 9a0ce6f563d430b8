;; Everything that QuickJS can import. A cell has no files, environment, clock or entropy. Its one way
;; out of WebAssembly is `host_call`, which reaches library.py through the driver.
(module
  ;; The driver is made after QuickJS, and puts its function here.
  (table (export "host_functions") 1 funcref)
  (global $bad_descriptor i32 (i32.const 8))
  (global $unsupported i32 (i32.const 52))

  ;; These succeed without writing: the prelude supplies time and randomness.
  (func (export "clock_time_get") (param i32 i64 i32) (result i32) (i32.const 0))
  (func (export "random_get") (param i32 i32) (result i32) (i32.const 0))

  (func (export "environ_get") (export "environ_sizes_get") (param i32 i32) (result i32)
    (global.get $unsupported))
  (func (export "fd_close") (param i32) (result i32) (global.get $bad_descriptor))
  (func (export "fd_fdstat_get") (param i32 i32) (result i32) (global.get $bad_descriptor))
  (func (export "fd_seek") (param i32 i64 i32 i32) (result i32) (global.get $bad_descriptor))
  (func (export "fd_write") (param i32 i32 i32 i32) (result i32) (global.get $bad_descriptor))
  (func (export "proc_exit") (param i32) unreachable)

  ;; Epochs do the interrupting, since built-ins never poll this.
  (func (export "host_interrupt") (result i32) (i32.const 0))
  (func (export "host_call") (param i32 i32 i32 i32) (param $arguments i32) (result i32)
    (call_indirect (param i32) (result i32) (local.get $arguments) (i32.const 0)))
  (func (export "host_module_normalize") (param i32 i32 i32 i32 i32) (result i32) (i32.const 0))
  (func (export "host_module_load") (param i32 i32 i32) (result i32) (i32.const 0)))
