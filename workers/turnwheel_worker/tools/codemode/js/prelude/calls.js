// `tools`: each call becomes a record for the host, and a promise that waits for its result.
({ byteLength, inputJson, limits, parseExactly, state, toJson }) => {
  const { Promise } = globalThis;

  class ToolError extends Error {}
  ToolError.prototype.name = "ToolError";

  const waiting = { __proto__: null };
  const takesDecimals = { __proto__: null };
  let calls = 0;

  const toolNamed = (name) => (input = {}) =>
    new Promise((resolve, reject) => {
      if (calls >= limits.calls) throw new ToolError(`A cell may make at most ${limits.calls} tool calls.`);
      if (name.length > limits.nameChars) throw new ToolError("No tool has a name that long.");
      const text = inputJson(input, name, takesDecimals[name]);
      const bytes = state.groupBytes + (text.length > limits.groupBytes ? text.length : byteLength(text));
      if (bytes > limits.groupBytes) {
        throw new ToolError(`The inputs of calls made together may total ${limits.groupBytes} bytes.`);
      }
      // Made now, so that its stack names the line of the call.
      const error = new ToolError();
      state.records += `\n${toJson(name)}\n${text}`;
      state.groupBytes = bytes;
      waiting[++calls] = { name, resolve, reject, error };
    });

  function toolbox(names, decimalNames) {
    const known = { __proto__: null };
    for (const name of names) known[name] = toolNamed(name);
    for (const name of decimalNames) takesDecimals[name] = true;
    // `await` and JSON.stringify probe for these two, which must not become calls.
    const callable = (name) => typeof name === "string" && name !== "then" && name !== "toJSON";
    const get = (_, name) => known[name] ?? {}[name] ?? (callable(name) ? toolNamed(name) : undefined);
    return new Proxy(known, { get });
  }

  // Many MCP servers send JSON as text. Where a string is wanted, as by JSON.parse, it is that text again.
  function parsedIfJson(text) {
    if (!/^\s*[[{]/.test(text)) return text;
    try {
      return Object.defineProperty(parseExactly(text), Symbol.toPrimitive, { value: () => text });
    } catch (error) {
      if (error instanceof SyntaxError) return text;
      throw error;
    }
  }

  // The host sends `json`, in place of `value`, when its own parser might round a number.
  function resolveCall({ index, value, json }) {
    const { name, resolve } = waiting[index];
    delete waiting[index];
    if (json) value = parseExactly(json);
    resolve(typeof value === "string" && name.startsWith("mcp__") ? parsedIfJson(value) : value);
  }

  function rejectCall({ index, value }) {
    const { reject, error } = waiting[index];
    delete waiting[index];
    error.message = value;
    error.stack = `${error.stack}`.replace(/.*/, () => error);
    reject(error);
  }

  return { rejectCall, resolveCall, toolbox };
}
