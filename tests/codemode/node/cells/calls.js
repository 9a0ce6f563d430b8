//// one call
return await tools.get_order({ id: 41 });
//// a call with no input, not awaited before its return
return tools.list_orders();
//// filter and refund in turn
const done = [];
for (const { id, price } of await tools.list_orders({ status: "paid" })) {
  done.push(await tools.refund({ id, amount: Math.round(price * 10) / 100 }));
}
return done;
//// calls together
const [a, b] = await Promise.all([41, 42].map((id) => tools.get_order({ id })));
return a.price + b.price;
//// allSettled, sorted into two lists
const ids = [41, 43, 45];
const all = await Promise.allSettled(ids.map((id) => tools.refund({ id })));
return {
  done: ids.filter((_, i) => all[i].status === "fulfilled"),
  failed: all.filter((each) => each.reason).map((each) => each.reason.message),
};
//// Promise.all rejects and is caught
try {
  await Promise.all([41, 43, 45].map((id) => tools.refund({ id })));
  return "done";
} catch {
  return "failed";
}
//// Promise.any takes the first that works
return await Promise.any(["a.json", "config.json"].map((path) => tools.read_file({ path })));
//// a default for a failed call
return await tools.get_order({ id: 1 }).catch((error) => ({ missing: error.message }));
//// pages with do and while
let cursor, items = [];
do {
  const page = await tools.page({ cursor });
  items.push(...page.items);
  cursor = page.next;
} while (cursor);
return items.length;
//// pages from an async generator
async function* everyOrder() {
  for (let cursor = 0; cursor !== null; ) {
    const { items, next } = await tools.page({ cursor });
    yield* items;
    cursor = next;
  }
}
for await (const order of everyOrder()) if (order.status === "draft") return order;
//// pages by recursion
const all = async (cursor) => {
  const { items, next } = await tools.page({ cursor });
  return next ? [...items, ...(await all(next))] : items;
};
return (await all()).map((order) => order.id);
//// batches of two
const ids = [41, 42, 43, 44, 45], found = [];
for (let i = 0; i < ids.length; i += 2) {
  found.push(...(await Promise.all(ids.slice(i, i + 2).map((id) => tools.get_order({ id })))));
}
return found.map((order) => order.status).join();
//// a pool of two workers
const queue = [41, 42, 43, 44, 45], seen = {};
await Promise.all(Array.from({ length: 2 }, async () => {
  while (queue.length) {
    const id = queue.shift();
    seen[id] = (await tools.get_order({ id })).customer;
  }
}));
return seen;
//// a chain built with reduce
return [41, 42].reduce(async (sum, id) => (await sum) + (await tools.get_order({ id })).price, 0);
//// retry with backoff
for (let attempt = 1; ; attempt++) {
  try {
    return await tools.flaky({ attempt });
  } catch (error) {
    if (!/429/.test(error.message) || attempt > 4) throw error;
    console.warn(`attempt ${attempt}: ${error.message}`);
    await new Promise((resolve) => setTimeout(resolve, 2 ** attempt));
  }
}
//// poll until done
let job, attempt = 0;
while ((job = await tools.job({ attempt: ++attempt })).state !== "done") await sleep(3);
return { attempt, ...job };
//// a cache of promises
const cache = new Map();
const get = (id) => cache.get(id) ?? cache.set(id, tools.get_order({ id })).get(id);
return (await Promise.all([41, 42, 41].map(get))).length;
//// a class round the tools
class Ledger {
  #total = 0;
  static of = () => new Ledger();
  async add(id) { this.#total += (await tools.get_order({ id })).price ?? 0; return this; }
  get total() { return this.#total; }
}
return (await (await Ledger.of().add(42)).add(44)).total;
//// finally cleans up after a return
try {
  return await tools.refund({ id: 41 });
} finally {
  await tools.notify({ text: "closed" });
}
//// tools taken apart, and named by a variable
const { get_order } = tools;
const name = "notify";
return tools[name]({ to: (await get_order({ id: 43 })).customer });
//// optional arguments are left out, and a date is text
return tools.save({ note: undefined, tags: [], parent: null, at: new Date(Date.UTC(2025, 0, 2)), zero: -0 });
//// the store, within one cell
store("seen", [...(load("seen") ?? []), (await tools.get_order({ id: 41 })).id]);
return [load("seen"), load("other") ?? "none"];
//// an error with a cause
try {
  await tools.refund({ id: 43 }).catch((cause) => { throw new Error("Refund failed", { cause }); });
} catch (error) {
  return `${error}: ${error.cause.message}`;
}
//// a stack has the message in it
const stacks = [];
try { await tools.refund({ id: 43 }); } catch (error) { stacks.push(error.stack); }
try { throw new RangeError("too many"); } catch (error) { stacks.push(error.stack); }
return [stacks[0].includes("already refunded"), stacks[1].split("\n")[0]];
//// MCP text given to JSON.parse
return JSON.parse(await tools.mcp__tracker__issues()).issues.filter((issue) => issue.open);
//// MCP text parsed only if need be
const raw = await tools.mcp__tracker__issues();
return (typeof raw === "string" ? JSON.parse(raw) : raw).issues.length;
//// a final expression
const orders = await tools.list_orders()
/* value */ orders.length
//// a final call
await tools.refund({ id: 41 });
/* value */ await tools.notify({ text: "refunded" });
//// a final object in brackets
const { id, status } = await tools.get_order({ id: 41 });
/* value */ ({ id, status });
//// a final chain over several lines
const orders = await tools.list_orders();
/* value */ orders
  .filter((order) => order.price > 1) // not the drafts
  .map((order) => `${order.id}: ${order.price / 2}`)
//// an uncaught tool error | fails: Order 43 is already refunded.
await tools.refund({ id: 41 });
await tools.refund({ id: 43 });
await tools.refund({ id: 45 });
//// a wrong guess at a result's shape | fails: cannot read property 'map' of undefined
return (await tools.list_orders()).orders.map((order) => order.id);
//// arithmetic on a missing price | fails: at "amount", holds NaN
const order = await tools.get_order({ id: 44 });
return tools.refund({ id: order.id, amount: order.price * 0.1 });
//// the largest of nothing | fails: holds -Infinity
return tools.save({ limits: [Math.max(...(await tools.list_orders({ status: "lost" })))] });
//// a list with a missing value | fails: undefined in an array
return tools.save({ prices: (await tools.list_orders()).map((order) => order.price) });
//// a date that was not one | fails: Invalid Date
return tools.save({ since: new Date((await tools.get_order({ id: 44 })).placed) });
//// a Set as an argument | fails: holds a Set
return tools.notify({ to: new Set((await tools.list_orders()).map((order) => order.customer)) });
//// a forgotten await in an argument | fails: await it first
return tools.save({ order: tools.get_order({ id: 41 }) });
//// an Error as an argument | fails: give its message
await tools.refund({ id: 43 }).catch((error) => tools.notify({ error }));
//// TypeScript | fails: TypeScript
const orders: Array<{ id: number }> = await tools.list_orders();
//// require | fails: no modules
const fs = require("fs");
//// Buffer | fails: TextEncoder
return Buffer.from("a").toString("base64");
