;; One exchange with prelude.js takes a dozen QuickJS calls. Made from Python, each would give up
;; the GIL many times over, so they are made here.
;;
;; $desk is the address of four handles: the prelude's function, undefined, an argument, a result.
;; A QuickJS status is 0 on success.
(module
  (import "quickjs" "memory" (memory 0))
  (import "quickjs" "qjs_alloc" (func $alloc (param i32) (result i32)))
  (import "quickjs" "qjs_free" (func $free (param i32 i32)))
  (import "quickjs" "eval_code" (func $eval (param i32 i32 i32) (result i32)))
  (import "quickjs" "new_undefined" (func $undefined (result i32)))
  (import "quickjs" "new_from_json" (func $parse (param i32 i32 i32) (result i32)))
  (import "quickjs" "call_function" (func $call (param i32 i32 i32 i32 i32) (result i32)))
  (import "quickjs" "execute_pending_jobs" (func $run_jobs (result i32)))
  (import "quickjs" "free_value" (func $release (param i32)))
  (import "quickjs" "get_string" (func $fill_buffer (param i32) (result i32)))
  (import "quickjs" "qjs_last_ptr" (func $buffer (result i32)))
  (import "quickjs" "qjs_last_len" (func $buffer_length (result i32)))

  ;; Evaluates the prelude, and returns the desk or 0.
  (func (export "boot") (param $source i32) (param $length i32) (result i32)
    (local $desk i32)
    (local.set $desk (call $alloc (i32.const 16)))
    (if (call $eval (local.get $source) (local.get $length) (local.get $desk))
      (then (return (i32.const 0))))
    (call $free (local.get $source) (local.get $length))
    (i32.store offset=4 (local.get $desk) (call $undefined))
    (local.get $desk))

  (func $call_prelude (param $desk i32) (param $argument_count i32) (result i32)
    (call $call
      (i32.load (local.get $desk))
      (i32.load offset=4 (local.get $desk))
      (i32.add (local.get $desk) (i32.const 8))
      (local.get $argument_count)
      (i32.add (local.get $desk) (i32.const 12))))

  ;; Delivers a JSON message, runs every microtask, and returns the report's address and length.
  ;; The address is 0 if the prelude threw.
  (func (export "send") (param $desk i32) (param $message i32) (param $length i32) (result i32 i32)
    (block $failed
      ;; The host's JSON is valid, so only memory can be lacking. Trap, as Rust's allocator does.
      (if (call $parse (local.get $message) (local.get $length) (i32.add (local.get $desk) (i32.const 8)))
        (then unreachable))
      (call $free (local.get $message) (local.get $length))
      (br_if $failed (call $call_prelude (local.get $desk) (i32.const 1)))
      (call $release (i32.load offset=8 (local.get $desk)))
      (call $release (i32.load offset=12 (local.get $desk)))

      ;; Each call runs a bounded batch, and says how many jobs that was.
      (loop $drain (br_if $drain (call $run_jobs)))

      (br_if $failed (call $call_prelude (local.get $desk) (i32.const 0)))
      (br_if $failed (call $fill_buffer (i32.load offset=12 (local.get $desk))))
      (call $release (i32.load offset=12 (local.get $desk)))
      (return (call $buffer) (call $buffer_length)))
    (i32.const 0)
    (i32.const 0)))
