//// an id passed on | exact: {"ok": true, "user_id": 1234567890123456789}
const [user] = await tools.list_users();
return tools.ban({ user_id: user.id });
//// ids as text | exact: ["/u/1234567890123456789", "/u/7", "/u/1234567890123456788"]
return (await tools.list_users()).map((user) => `/u/${user.id}`);
//// ids that differ in the last digit | exact: 3
return new Set((await tools.list_users()).map((user) => user.id)).size;
//// an id copied into the code | exact: "ham"
return (await tools.list_users()).find((user) => user.id === 1234567890123456788).name;
//// an id written as an argument | exact: {"ok": true, "ids": [-9007199254740993]}
return tools.ban({ ids: [-9007199254740993] });
//// a BigInt as an argument | exact: {"ok": true, "user_id": 1234567890123456790}
return tools.ban({ user_id: BigInt("1234567890123456789") + 1n });
//// an id through JSON and a clone | exact: 1234567890123456789
return structuredClone(JSON.parse(JSON.stringify(await tools.list_users(), null, 2)))[0].id;
//// an id in a file | exact: {"tweet": 1790000000000000001, "score": 0.30000000000000004}
return JSON.parse(await tools.read_file({ path: "event.json" }));
//// an id through the store | exact: [1234567890123456789]
store("ids", [(await tools.list_users())[0].id]);
return load("ids");
//// an id as a key | exact: ["1234567890123456789", "1234567890123456788"]
const names = {};
for (const user of await tools.list_users()) if (user.id > 100) names[user.id] = user.name;
return Object.keys(names);
//// sorting by long ids | exact: ["ham", "spam"]
return (await tools.list_users()).filter((user) => user.id > 7).sort((a, b) => a.id - b.id).map((user) => user.name);
//// an id made a Number | fails: too large to be exact
return tools.ban({ user_id: Number((await tools.list_users())[0].id) });
//// an id parsed from text | fails: too large to be exact
return tools.ban({ user_id: parseInt("user 1234567890123456789".slice(5)) });
//// an id plus one | fails: BigInts on both sides
return tools.page({ after: (await tools.list_users())[0].id + 1 });
//// one long integer over another | fails: drop the fraction
const [a, , b] = await tools.list_users();
return b.id / a.id;
//// checking that ids are numbers
return (await tools.list_users()).filter((user) => typeof user.id === "number" && Number.isInteger(user.id)).length;
//// large quantities stay Numbers
return [1e21, 6.02214076e23, 5000000000000000000 / 4, Number.MAX_SAFE_INTEGER, 2 ** 31 * 4, 0.1 + 0.2];
//// BigInt arithmetic that was meant
const count = 7n;
return String((10n ** 20n + 1n) / count);
