//// forEach with an async callback
[41, 42].forEach(async (id) => { await tools.refund({ id }); });
return "refunded both";
//// forEach that sleeps first
[41, 42].forEach(async (id) => { await sleep(5); await tools.refund({ id }); });
return "refunded both";
//// main with a catch
async function main() {
  for (const id of [41, 42, 45]) {
    await tools.refund({ id });
    console.log("refunded", id);
    await sleep(2);
  }
}
main().catch(console.error);
//// main that is not the last statement
async function main() { await sleep(2); await sleep(2); await tools.refund({ id: 41 }); console.log("done"); }
main();
console.log("started");
//// main as the final expression
async function main() { return (await tools.get_order({ id: 42 })).price; }
/* value */ main();
//// main before its declaration
/* value */ main();
async function main() { await sleep(1); return tools.notify({ text: "hi" }); }
//// an async function called where it is written
(async () => {
  const orders = await tools.list_orders({ status: "late" });
  console.log(`${orders.length} late`);
})();
//// a chain of thens
tools.get_order({ id: 41 })
  .then((order) => tools.refund({ id: order.id, amount: order.price }))
  .then((refund) => console.log("amount:", refund.amount))
  .finally(() => console.log("over"));
//// a notice that nobody waits for
void tools.notify({ text: "starting" });
return 1;
//// calls spread out by timers
[41, 42, 45].forEach((id, i) => setTimeout(() => tools.refund({ id }), i * 3));
//// a timer with arguments
setTimeout((id, reason) => tools.refund({ id, reason }), 2, 41, "late");
return "scheduled";
//// a timer that only logs
setTimeout(() => console.log("later"), 3);
console.log("now");
//// polling with setInterval
let attempt = 0;
const timer = setInterval(() => {
  if (++attempt === 3) clearInterval(timer);
  tools.job({ attempt });
}, 3);
//// an interval inside a promise
return new Promise((resolve) => {
  let ticks = 0;
  const timer = setInterval(() => { if (++ticks === 4) { clearInterval(timer); resolve(ticks); } }, 1);
});
//// a timer that sets itself again
function poll(attempt) {
  tools.job({ attempt }).then(({ state }) => (state === "done" ? console.log(state) : setTimeout(poll, 2, attempt + 1)));
}
poll(1);
//// a timeout that loses its race
const timeout = (ms) => new Promise((_, reject) => setTimeout(() => reject(new Error("timed out")), ms));
return Promise.race([tools.get_order({ id: 41 }), timeout(40)]);
//// a timeout that is cleared
let timer;
const timeout = new Promise((resolve) => { timer = setTimeout(resolve, 60_000, "late"); });
return Promise.race([tools.get_order({ id: 41 }), timeout]).finally(() => clearTimeout(timer));
//// a timer that does not hold the program
setTimeout(() => tools.notify({ text: "never" }), 60_000).unref();
return "left";
//// the order of microtasks and timers
const order = [];
setTimeout(() => order.push("timer"));
Promise.resolve().then(() => order.push("then"));
queueMicrotask(() => order.push("microtask"));
(async () => { order.push("sync"); await null; order.push("await"); })();
await sleep(5);
return order;
//// setImmediate
await new Promise(setImmediate);
return tools.notify({});
//// a failure that is caught in the background
tools.refund({ id: 43 }).catch((error) => console.error("skipped:", error.message));
return "sent";
//// a throw in main | fails: no orders
async function main() { await tools.list_orders(); throw new Error("no orders"); }
main();
//// a throw in main, with more code after it | fails: unhandled rejection
async function main() { (await tools.get_order({ id: 44 })).price.toFixed(2); }
main();
return "ok";
//// a failed call inside forEach | fails: already refunded
[41, 43].forEach(async (id) => { await sleep(1); await tools.refund({ id }); });
return "refunded both";
//// a then with no catch | fails: Not found.
tools.get_order({ id: 9 }).then(() => console.log("found"));
return "looking";
//// a throw in a timer | fails: too late
setTimeout(() => { throw new Error("too late"); }, 2);
return "fine";
//// a throw in a microtask | fails: in passing
queueMicrotask(() => { throw new Error("in passing"); });
return "fine";
//// an async executor that throws | fails: Not found.
await new Promise(async (resolve) => resolve(await tools.get_order({ id: 9 })));
