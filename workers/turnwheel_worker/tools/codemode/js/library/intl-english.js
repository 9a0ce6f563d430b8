// Intl's lists, plurals and relative times, in English only.
({ library }) => {
  const { choice, tagOf, unsupported } = library("intl-locales");

  function english(locales, options, what) {
    const tag = tagOf(locales);
    if (!/^en(-US|-GB)?$/.test(tag)) unsupported(`${what} in ${tag}`, "It has en-US and en-GB.");
    choice(options, "style", ["long"]);
    return tag;
  }

  class ListFormat {
    constructor(locales, options = {}) {
      const comma = english(locales, options, "lists") === "en-GB" ? "" : ",";
      const word = choice(options, "type", ["conjunction", "disjunction"]) === "disjunction" ? "or" : "and";
      this.format = ([...items] = []) => {
        if (items.some((item) => typeof item !== "string")) throw new TypeError("A list's items must be strings");
        if (items.length < 3) return items.join(` ${word} `);
        return `${items.slice(0, -1).join(", ")}${comma} ${word} ${items.at(-1)}`;
      };
    }
  }

  const shown = (number) => Math.abs(number).toLocaleString("en-US", { useGrouping: false });

  class PluralRules {
    constructor(locales, options = {}) {
      english(locales, options, "plurals");
      for (const name in options) if (name.endsWith("Digits")) unsupported(name);
      const isOrdinal = choice(options, "type", ["cardinal", "ordinal"]) === "ordinal";
      this.select = (number) => {
        const size = Number(shown(number));
        if (!isOrdinal) return size === 1 ? "one" : "other";
        return (Math.floor(size / 10) % 10 !== 1 && { 1: "one", 2: "two", 3: "few" }[size % 10]) || "other";
      };
    }
  }

  function namedTime(count, unit) {
    if (unit === "day") return { "-1": "yesterday", 0: "today", 1: "tomorrow" }[count];
    if (unit === "second") return { 0: "now" }[count];
    if (unit === "minute" || unit === "hour") return { 0: `this ${unit}` }[count];
    return { "-1": `last ${unit}`, 0: `this ${unit}`, 1: `next ${unit}` }[count];
  }

  class RelativeTimeFormat {
    constructor(locales, options = {}) {
      english(locales, options, "relative times");
      const usesNames = choice(options, "numeric", ["always", "auto"]) === "auto";
      this.format = (value, units) => {
        const count = Number(value);
        const unit = /^(second|minute|hour|day|week|month|quarter|year)s?$/.exec(units)?.[1];
        if (!unit || !Number.isFinite(count)) throw new RangeError(`Invalid relative time: ${value} ${units}`);
        const span = `${Math.abs(count).toLocaleString()} ${unit}${shown(count) === "1" ? "" : "s"}`;
        const past = count < 0 || Object.is(count, -0);
        return (usesNames && namedTime(count, unit)) || (past ? `${span} ago` : `in ${span}`);
      };
    }
  }

  return { ListFormat, PluralRules, RelativeTimeFormat };
}
