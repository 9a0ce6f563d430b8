// The rest of `console`.
({ log, margin, show, state, stringify }) => {
  const counts = new Map();
  const began = new Map();

  const integer = (value) => (typeof value === "bigint" ? value : parseInt(value));
  const number = (value) => (typeof value === "bigint" ? value : Number(value));
  const json = (value) => (typeof value === "string" ? stringify(value) : show(value));
  const FORMATS = { s: show, d: number, i: integer, f: parseFloat, j: json, o: json, O: json, c: () => "" };

  function substitute([format, ...values]) {
    const text = format.replace(/%([sdifjoOc%])/g, (all, letter) =>
      letter === "%" ? "%" : values.length ? FORMATS[letter](values.shift()) : all,
    );
    return [text, ...values];
  }

  function group(...title) {
    if (title.length) log(...title);
    margin.text += "  ";
  }

  function timeLog(label = "default", ...values) {
    log(began.has(label) ? `${label}: ${state.now - began.get(label)}ms` : `No such label '${label}'`, ...values);
  }

  function assert(holds, first, ...values) {
    if (!holds) log(first === undefined ? "Assertion failed" : `Assertion failed: ${show(first)}`, ...values);
  }

  // As JSON, which a model reads as well as a drawn table, in fewer tokens.
  function table(data, columns) {
    if (!Array.isArray(data) || !Array.isArray(columns)) return log(data);
    log(data.map((row) => Object.fromEntries(columns.map((name) => [name, row?.[name]]))));
  }

  return {
    assert,
    count: (label = "default") => log(`${label}: ${counts.set(label, (counts.get(label) ?? 0) + 1).get(label)}`),
    countReset: (label = "default") => counts.delete(label),
    dir: (value) => log(value),
    group,
    groupCollapsed: group,
    groupEnd: () => (margin.text = margin.text.slice(2)),
    substitute,
    table,
    time: (label = "default") => began.set(label, state.now),
    timeEnd: (label = "default") => (timeLog(label), began.delete(label)),
    timeLog,
    trace: (...values) => log("Trace:", ...values),
  };
}
