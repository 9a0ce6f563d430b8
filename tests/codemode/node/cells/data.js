//// totals by customer
const totals = {};
for (const { customer, price = 0 } of await tools.list_orders()) totals[customer] = (totals[customer] || 0) + price;
return Object.entries(totals).sort(([, a], [, b]) => b - a).map(([name, sum]) => `${name} ${sum.toFixed(2)}`);
//// groups in a Map
const groups = new Map();
for (const order of await tools.list_orders()) groups.set(order.status, [...(groups.get(order.status) ?? []), order.id]);
return Object.fromEntries(groups);
//// mean, median and deviation
const prices = (await tools.list_orders()).flatMap((order) => order.price ?? []).sort((a, b) => a - b);
const mean = prices.reduce((a, b) => a + b) / prices.length;
const deviation = Math.sqrt(prices.reduce((sum, p) => sum + (p - mean) ** 2, 0) / (prices.length - 1));
return { mean, median: prices[Math.floor(prices.length / 2)], deviation: +deviation.toFixed(6) };
//// rounding money
return [1.005, 2.5, 0.125, -1.5, 1234.5678].flatMap((n) => [n.toFixed(2), n.toFixed(0), n.toPrecision(3), Math.round(n)]);
//// a sort that never says equal
const orders = await tools.list_orders();
return [
  orders.toSorted((a, b) => (a.status > b.status ? 1 : -1)),
  orders.toSorted((a, b) => (a.status < b.status ? -1 : 1)),
].map((sorted) => sorted.map((order) => order.id));
//// a long sort that never says equal
const rows = Array.from({ length: 300 }, (_, i) => ({ i, rank: (i * 37) % 11 }));
return rows.sort((a, b) => (a.rank > b.rank ? 1 : -1)).map((row) => row.i);
//// a sort on a value that one order lacks
return (await tools.list_orders()).sort((a, b) => b.price - a.price).map((order) => order.id);
//// sorts of every short length
return Array.from({ length: 70 }, (_, length) =>
  Array.from({ length }, (_, i) => (i === 5 ? undefined : (i * length * 7) % 13)).sort((a, b) => b - a).join());
//// a sort with no comparator
return [10, 9, 1, "b", "B"].sort();
//// a comparator that gives a boolean | fails: must return a number
return (await tools.list_orders()).sort((a, b) => a.id < b.id);
//// CSV with quotes
const [head, ...rows] = (await tools.read_file({ path: "sales.csv" })).trim().split(/\r?\n/)
  .map((line) => line.match(/"[^"]*"|[^,]+/g).map((cell) => cell.replace(/^"|"$/g, "")));
return rows.map((row) => Object.fromEntries(head.map((key, i) => [key, i ? parseFloat(row[i].replaceAll(",", "")) : row[i]])));
//// errors from a log
const log = await tools.read_file({ path: "app.log" });
return [...log.matchAll(/^(?<at>\S+) ERROR (?<part>\w+): (.*)$/gm)].map((found) => ({ ...found.groups, text: found[3] }));
//// the last match as a global | fails: RegExp.$1
if (/ERROR (\w+)/.test(await tools.read_file({ path: "app.log" }))) return RegExp.$1;
//// editing a JSON file
const config = JSON.parse(await tools.read_file({ path: "config.json" }));
config.debug ??= false;
config.hosts = config.hosts.with(-1, "c");
return tools.save({ content: JSON.stringify(config, null, 2) + "\n" });
//// a replacer and a reviver
const text = JSON.stringify(await tools.get_order({ id: 41 }), (key, value) => (key === "customer" ? undefined : value));
return JSON.parse(text, (key, value) => (key === "placed" ? new Date(value).getTime() : value));
//// text that is not JSON
try { return JSON.parse(await tools.read_file({ path: "app.log" })); } catch (error) { return error instanceof SyntaxError; }
//// a Markdown table
const rows = (await tools.list_orders()).map((o) => `| ${String(o.id).padStart(4)} | ${o.customer.padEnd(6)} | ${o.price?.toFixed(2) ?? "n/a"} |`);
console.log(["| id | name | price |", `|${"---|".repeat(3)}`, ...rows].join("\n"));
//// slugs
return (await tools.list_orders()).map((o) => o.customer.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase());
//// slashes, backticks and fences inside the code
const half = (n) => n / 2, path = "a/b" /* / c */, fence = "```js\n" + `${`x${half(4)}`}` + "\n```";
let share = 9;
share /= half(6);
return [path.split(/[/]/), fence, share / half(2) / path.length, /=/.test("=")];
//// labels and switch
const seen = [];
outer: for (const order of await tools.list_orders()) {
  switch (order.status) {
    case "paid": continue outer;
    case "draft": break outer;
    default: seen.push(order.id);
  }
}
return seen;
//// format marks in console.log
console.log("%s has %d orders (%i%%)", "adam", 2, 40.5, "in all");
console.info("100%", true, null, undefined, 1.5);
//// structuredClone
const order = { ...(await tools.get_order({ id: 41 })), at: new Date(0), tags: new Set(["a"]) };
order.self = order;
const copy = structuredClone(order);
copy.tags.add("b");
return [copy.self === copy, copy.at.toISOString(), [...copy.tags], [...order.tags]];
//// a function cannot be cloned
try { structuredClone({ f() {} }); } catch (error) { return error.name; }
//// bytes and base64
const bytes = new TextEncoder().encode("Zoë 😀 \ud800");
const base64 = btoa(String.fromCharCode(...bytes));
return [bytes.length, base64, new TextDecoder().decode(Uint8Array.from(atob(base64), (c) => c.charCodeAt(0)))];
//// decoding in pieces, and bad bytes
const decoder = new TextDecoder(), bytes = new TextEncoder().encode("\ufeffé€");
const text = [...bytes].map((byte) => decoder.decode(new Uint8Array([byte]), { stream: true })).join("");
return [text, new TextDecoder().decode(new Uint8Array([97, 0xe2, 0x82, 98, 0xff]))];
//// building a URL
const url = new URL("../v2/search results", "https://API.example.com:443/v1/orders?old=1");
url.searchParams.set("q", "Zoë & adam");
url.searchParams.append("tag", "a+b");
url.hash = "top";
return tools.save({ url });
//// taking URLs apart
return ["https://u:p@bücher.example:8443/a/./b/../c?x=1#h", "mailto:a@example.com", "s3://bucket/a b", "http://[2001:db8:0:0:0:0:0:1]/", "example.com/a", "http://"]
  .map((text) => {
    if (!URL.canParse(text)) return null;
    const { href, origin, username, host, port, pathname, search, hash } = new URL(text);
    return [href, origin, username, host, port, pathname, search, hash];
  });
//// query strings
const query = new URLSearchParams("?b=2&a=1&a=%C3%A9+x&bad=%zz");
query.sort();
query.delete("b");
return [query.getAll("a"), Object.fromEntries(query), `${query}`, new URLSearchParams({ n: 1, s: "a b/~" }).toString()];
//// a UUID's shape
const ids = [crypto.randomUUID(), crypto.randomUUID()];
return [ids[0] !== ids[1], ids.every((id) => /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(id))];
