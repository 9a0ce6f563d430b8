;; One exchange with the prelude takes a dozen QuickJS calls. Made from Python, each would give up
;; the GIL many times over, so they are made here.
;;
;; $desk is the address of five handles: the prelude's `exchange`, undefined, an argument, a result,
;; and the prelude's `trackRejection`. A handle is the address of 24 bytes: a value, and then
;; QuickJS's context at 8 and its runtime at 16.
;; A QuickJS status is 0 on success.
(module
  (import "quickjs" "memory" (memory 0))
  (import "quickjs" "functions_table" (table $callbacks 610 funcref))
  (import "env" "host_functions" (table $host_functions 1 funcref))
  (import "python" "answer" (func $answer (param i32 i32 i32) (result i32)))
  (import "quickjs" "new_function" (func $host_function (param i32 i32) (result i32)))
  (import "quickjs" "new_bool" (func $boolean (param i32) (result i32)))
  (import "quickjs" "get_index" (func $item (param i32 i32 i32) (result i32)))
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

  (export "memory" (memory 0))
  (export "qjs_alloc" (func $alloc))
  (elem (table $callbacks) (i32.const 609) func $track_rejection)
  (elem (table $host_functions) (i32.const 0) func $ask)

  ;; Evaluates the prelude, and returns the desk or 0.
  (func (export "boot") (param $source i32) (param $length i32) (result i32)
    (local $desk i32)
    (local.set $desk (call $alloc (i32.const 20)))
    (if (call $eval (local.get $source) (local.get $length) (local.get $desk))
      (then (return (i32.const 0))))
    (call $free (local.get $source) (local.get $length))
    (i32.store offset=4 (local.get $desk) (call $undefined))
    (local.get $desk))

  ;; Gives the prelude its `ask`, takes its two functions, and has QuickJS report rejections to it.
  ;; Returns 0 if the prelude threw.
  (func (export "connect") (param $desk i32) (result i32)
    (local $runtime i32)
    (i32.store offset=8 (local.get $desk) (call $host_function (local.get $desk) (i32.const 0)))
    (if (call $call_prelude (local.get $desk) (i32.const 1)) (then (return (i32.const 0))))
    (call $release (i32.load (local.get $desk)))
    (drop (call $item (i32.load offset=12 (local.get $desk)) (i32.const 0) (local.get $desk)))
    (drop (call $item
      (i32.load offset=12 (local.get $desk)) (i32.const 1) (i32.add (local.get $desk) (i32.const 16))))
    ;; This is JS_SetHostPromiseRejectionTracker, which the build leaves out.
    (local.set $runtime (i32.load offset=16 (i32.load (local.get $desk))))
    (i32.store offset=180 (local.get $runtime) (i32.const 609))
    (i32.store offset=184 (local.get $runtime) (local.get $desk))
    (i32.const 1))

  ;; Makes a handle at $address for a value that someone else owns.
  (func $borrow (param $address i32) (param $value i64) (param $desk i32) (result i32)
    (memory.copy (local.get $address) (i32.load (local.get $desk)) (i32.const 24))
    (i64.store (local.get $address) (local.get $value))
    (local.get $address))

  ;; Called when a promise with no handler is rejected, and again if it gets one.
  (func $track_rejection
    (param $context i32) (param $promise i64) (param $reason i64) (param $handled i32) (param $desk i32)
    (local $frame i32) ;; three arguments, a result, and two borrowed handles
    (local.set $frame (call $alloc (i32.const 64)))
    (if (i32.eqz (local.get $frame)) (then unreachable))
    (i32.store (local.get $frame)
      (call $borrow (i32.add (local.get $frame) (i32.const 16)) (local.get $promise) (local.get $desk)))
    (i32.store offset=4 (local.get $frame)
      (call $borrow (i32.add (local.get $frame) (i32.const 40)) (local.get $reason) (local.get $desk)))
    (i32.store offset=8 (local.get $frame) (call $boolean (local.get $handled)))
    (if (i32.eqz (call $call
          (i32.load offset=16 (local.get $desk))
          (i32.load offset=4 (local.get $desk))
          (local.get $frame)
          (i32.const 3)
          (i32.add (local.get $frame) (i32.const 12))))
      (then (call $release (i32.load offset=12 (local.get $frame)))))
    (call $release (i32.load offset=8 (local.get $frame)))
    (call $free (local.get $frame) (i32.const 64)))

  ;; Evaluates Python's answer to a question. Returns a handle, or -1 to throw.
  (func $ask (param $arguments i32) (result i32)
    (local $length i32) (local $source i32) (local $value i32)
    (if (call $fill_buffer (i32.load (local.get $arguments))) (then (return (i32.const -1))))
    ;; First for the answer's length, and then to have it written. The result's handle goes before it.
    (local.set $length (call $answer (call $buffer) (call $buffer_length) (i32.const 0)))
    (local.set $source (call $alloc (i32.add (local.get $length) (i32.const 4))))
    (if (i32.eqz (local.get $source)) (then unreachable))
    (drop (call $answer (call $buffer) (call $buffer_length) (i32.add (local.get $source) (i32.const 4))))
    (local.set $value
      (if (result i32)
        (call $eval (i32.add (local.get $source) (i32.const 4)) (local.get $length) (local.get $source))
        (then (i32.const -1))
        (else (i32.load (local.get $source)))))
    (call $free (local.get $source) (i32.add (local.get $length) (i32.const 4)))
    (local.get $value))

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
