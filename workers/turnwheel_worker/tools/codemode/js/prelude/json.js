// Values on their way out: strictly for tools and the store, and readably for the model.
({ digitsOf, mayBeRounded, stringify, whole }) => {
  const { Error, String, TypeError, encodeURIComponent, unescape } = globalThis;
  const { isRawJSON, rawJSON } = JSON;
  const ESCAPES = /\\(?:\\|ud[89a-f][0-9a-f]{2})/g;

  const byteLength = (text) => unescape(encodeURIComponent(text)).length;

  // JSON.stringify escapes lone surrogates, which UTF-8 cannot carry.
  function toJson(value, replacer) {
    const text = stringify(value, replacer);
    if (!text?.includes("\\ud")) return text;
    return text.replace(ESCAPES, (escape) => (escape.length > 2 ? "\ufffd" : escape));
  }

  const isPlain = (object) => Array.isArray(object) || object.constructor === Object || isRawJSON(object);
  const kindOf = (object) => Object.prototype.toString.call(object).slice(8, -1);

  // JSON turns these into null, `{}` or nothing, and the tool would take that for the value.
  function whatJsonLoses(holder, key, value) {
    switch (typeof value) {
      case "number":
        return value - value === 0 ? undefined : `${value}: look for a missing value or a division by zero`;
      case "undefined":
        return Array.isArray(holder) ? "undefined in an array: leave it out, or write null" : undefined;
      case "function":
      case "symbol":
        return `a ${typeof value}, which is not data`;
      case "object":
        if (value === null) return holder[key] instanceof Date ? "an Invalid Date" : undefined;
        return isPlain(value) ? undefined : whatIsOpaque(kindOf(value));
    }
  }

  function whatIsOpaque(kind) {
    if (/^(Object|Number|String|Boolean)$/.test(kind)) return undefined;
    if (kind === "Promise") return "a Promise: await it first";
    if (kind === "Error") return "an Error: give its message";
    return `a ${kind}: make it an array, a plain object or a string`;
  }

  // `number(key, value)` says how to write each finite Number.
  function requireJson(value, what, number) {
    const text = toJson(value, function (key, part) {
      if (typeof part === "string") return part;
      const lost = whatJsonLoses(this, key, part);
      if (lost) throw new TypeError(`${what}${key && `, at ${stringify(key)},`} holds ${lost}`);
      return typeof part === "number" ? number(key, part) : whole(part);
    });
    if (text === undefined) throw new TypeError(`${what} must be JSON data`);
    return text;
  }

  const isHuge = (number) => number > 9007199254740991 || number < -9007199254740991;

  function inputJson(input, name, takesDecimals) {
    const what = `The input of tools.${name}`;
    return requireJson(input, what, (key, number) => {
      const digits = takesDecimals && digitsOf(key, number);
      if (digits) return digits;
      if (!isHuge(number) || !mayBeRounded(number)) return number;
      throw new TypeError(
        `${what}, at ${stringify(key)}, holds ${number}, a Number too large to be exact: ` +
          "keep such an integer as a BigInt or a string, without Number() or parseInt()",
      );
    });
  }

  // With an exponent, a large Number is loaded as a Number again.
  const storedJson = (value) =>
    requireJson(value, "A stored value", (_, n) => (isHuge(n) ? rawJSON(n.toExponential()) : n));

  // `Promise.any` gives its error no message.
  const describeError = (error) =>
    error instanceof AggregateError ? `${error} ${stringify(error.errors.map(String))}` : String(error);

  // Output keeps what JSON would drop or refuse.
  function readable(key, value) {
    switch (typeof value) {
      case "number":
        return value - value === 0 ? value : String(value);
      case "function":
        return "[a function: call it]";
      case "symbol":
        return String(value);
      case "object":
        if (value === null) return this[key] instanceof Date ? "Invalid Date" : null;
        return isPlain(value) ? value : readableObject(value);
      default:
        return whole(value);
    }
  }

  function readableObject(value) {
    if (value instanceof Error) return describeError(value);
    if (value instanceof Promise) return "[a Promise: await it first]";
    if (value instanceof Iterator) return "[an iterator: spread it into an array]";
    if (value instanceof ArrayBuffer) return [...new Uint8Array(value)];
    if (/^(RegExp|URLSearchParams)$/.test(kindOf(value))) return String(value);
    return /^(Map|Set|\w+Array)$/.test(kindOf(value)) ? [...value] : value;
  }

  const readableJson = (value) => toJson(value, readable);

  function show(value) {
    if (value instanceof Error) return describeError(value);
    if (typeof value !== "object") return String(value);
    try {
      return readableJson(value);
    } catch (error) {
      return `[${error}]`;
    }
  }

  return { byteLength, inputJson, kindOf, readableJson, show, storedJson, toJson };
}
