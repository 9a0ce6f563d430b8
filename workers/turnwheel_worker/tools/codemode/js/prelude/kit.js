// Joins the prelude's parts. Each is a function that takes the kit so far, and gives what it adds.
// `ask` puts a question to library.py, and gives the value of the JavaScript that it answers with.
(limits, parts) => (ask) => {
  const loaded = { __proto__: null };
  const kit = {
    limits,
    state: {
      now: 0,
      records: "", // the next report's lines: pairs of a JSON name and a JSON value
      groupBytes: 0, // the size of this round's tool inputs
      writes: 0, // how often the store has changed
    },
    ask,
    library: (name) => (loaded[name] ??= ask(`library ${name}`)(kit)),
  };
  for (const part of parts) Object.assign(kit, part(kit));
  return [kit.exchange, kit.trackRejection];
}
