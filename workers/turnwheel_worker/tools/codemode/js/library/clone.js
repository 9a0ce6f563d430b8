// structuredClone
({ kindOf }) => {
  const ERRORS = { EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };

  function refuse(what) {
    throw new DOMException(`${what} could not be cloned.`, "DataCloneError");
  }

  // The copy without its members, which may lead back to it.
  function shell(value, kind, copy) {
    if (ArrayBuffer.isView(value)) {
      return new globalThis[kind](copy(value.buffer), value.byteOffset, value.length ?? value.byteLength);
    }
    if (kind === "Object") return {};
    if (kind === "Array") return new Array(value.length);
    if (kind === "Map" || kind === "Set") return new globalThis[kind]();
    if (kind === "Date" || kind === "RegExp") return new globalThis[kind](value);
    if (kind === "ArrayBuffer") return value.slice(0);
    if (kind === "Error") {
      return new (ERRORS[value.name] ?? Error)(value.message, "cause" in value ? { cause: copy(value.cause) } : {});
    }
    return /^(Boolean|Number|String|BigInt)$/.test(kind) ? Object(value.valueOf()) : refuse(`A ${kind}`);
  }

  function structuredClone(original) {
    const copies = new Map();

    function copy(value) {
      if (typeof value === "function" || typeof value === "symbol") refuse(`A ${typeof value}`);
      if (typeof value !== "object" || value === null) return value;
      if (!copies.has(value)) copies.set(value, shell(value, kindOf(value), copy));
      return copies.get(value);
    }

    const result = copy(original);
    // A Map's loop also visits what is added during it, so no depth needs recursion.
    for (const [value, made] of copies) {
      const kind = kindOf(value);
      if (kind === "Map") value.forEach((item, key) => made.set(copy(key), copy(item)));
      if (kind === "Set") value.forEach((item) => made.add(copy(item)));
      if (kind !== "Object" && kind !== "Array") continue;
      for (const key of Object.keys(value)) {
        const member = { value: copy(value[key]), writable: true, enumerable: true, configurable: true };
        Object.defineProperty(made, key, member);
      }
    }
    return result;
  }

  return { structuredClone };
}
