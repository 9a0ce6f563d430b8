// Numbers that JavaScript would round. An integer beyond 2^53 becomes a BigInt, which JSON writes
// whole. A long decimal stays a Number, and its digits are remembered for tools that take decimals.
() => {
  const { parse, rawJSON, stringify } = JSON;
  const { isFinite, isInteger, isSafeInteger } = Number;
  const LONG_NUMBERS = /\d[\d.]{15,}/g;

  const roundedIntegers = new Set();
  const longDecimals = new Map();

  const significant = (text) => text.replace(/e.*|[-.]/gi, "").replace(/^0+|0+$/g, "");
  const isLongInteger = (text) => /^-?\d+$/.test(text) && !isSafeInteger(+text);
  const isRounded = (text) => String(+text) !== text && significant(text) !== significant(String(+text));

  // The cell did not ask for BigInts, so what it does with any integer should work with these.
  function welcomeBigInts() {
    const isLong = (value) => typeof value === "bigint" && !isSafeInteger(Number(value));
    Number.isInteger = (value) => isInteger(value) || isLong(value);
    Number.isFinite = (value) => isFinite(value) || isLong(value);
  }

  let welcomed = false;

  // Takes note of a number's text, found under `key`, and gives its value.
  function readNumber(key, text) {
    const size = Math.abs(text);
    if (isLongInteger(text)) {
      if (!welcomed) welcomeBigInts();
      welcomed = true;
      // Shorter ones are caught by their length: see `mayBeRounded`.
      const looksExact = size >= 1e21 || significant(String(size)).length <= 12;
      if (looksExact && isRounded(text)) roundedIntegers.add(size);
      return BigInt(text);
    }
    if (isRounded(text)) {
      if (!longDecimals.has(size)) longDecimals.set(size, []);
      longDecimals.get(size).push({ key, digits: text.replace(/^-/, "") });
    }
    return +text;
  }

  // 5e18 is surely meant as it stands, and so is 6.02214076e23. 1234567890123456800 was once an id.
  function mayBeRounded(number) {
    const size = Math.abs(number);
    return roundedIntegers.has(size) || (size < 1e21 && significant(String(size)).length > 12);
  }

  // The digits that `number` was written with, if it has lost some.
  function digitsOf(key, number) {
    const all = longDecimals.get(Math.abs(number));
    if (!all) return undefined;
    // 1.000000000000000001 is read as 1, and so is any other 1. Then only the name tells them apart.
    const named = all.filter((each) => each.key === key);
    const fitting = named.length || significant(String(number)).length < 15 ? named : all;
    if (new Set(fitting.map((each) => each.digits)).size !== 1) {
      throw new TypeError(`${all[0].digits} has more digits than a Number keeps: write it as a string`);
    }
    return (number < 0 ? "-" : "") + fitting[0].digits;
  }

  function holdsLongNumber(text) {
    LONG_NUMBERS.lastIndex = 0;
    for (let found; (found = LONG_NUMBERS.exec(text)); ) {
      if (text[found.index - 1] !== '"' && (isLongInteger(found[0]) || isRounded(found[0]))) return true;
    }
    return false;
  }

  function parseExactly(source, reviver) {
    const text = `${source}`;
    if (!holdsLongNumber(text)) return parse(text, reviver);
    return parse(text, function (key, value, context) {
      if (typeof value === "number" && context.source?.length > 15) value = readNumber(key, context.source);
      return typeof reviver === "function" ? reviver.call(this, key, value, context) : value;
    });
  }

  const whole = (value) => (typeof value === "bigint" ? rawJSON(String(value)) : value);

  function stringifyExactly(value, replacer, space) {
    if (typeof replacer === "function") {
      return stringify(value, function (key, part) { return whole(replacer.call(this, key, part)); }, space);
    }
    try {
      return stringify(value, replacer, space);
    } catch (error) {
      if (!/BigInt/i.test(error?.message)) throw error;
    }
    // Only for this call: `toJSON` would hide BigInts from a cell's own replacers.
    BigInt.prototype.toJSON = function () { return whole(this); };
    try {
      return stringify(value, replacer, space);
    } finally {
      delete BigInt.prototype.toJSON;
    }
  }

  // Wraps each divisor in code that never mentions BigInts, and so expects 3 / 2 to be 1.5.
  function divisor(value) {
    if (typeof value !== "bigint") return value;
    throw new TypeError("Dividing by a BigInt would drop the fraction");
  }

  // Wraps each `typeof` that such code compares with "number".
  const typeName = (name) => (name === "bigint" ? "number" : name);

  JSON.parse = parseExactly;
  JSON.stringify = stringifyExactly;
  return { digitsOf, divisor, mayBeRounded, parseExactly, readNumber, stringify, typeName, whole };
}
