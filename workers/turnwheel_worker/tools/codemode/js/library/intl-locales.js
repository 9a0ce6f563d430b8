// Finding a locale's data, and reading options. What has no data throws: it must not come out wrong.
({ ask }) => {
  const DEFAULTS = ask("data locales"); // each supported tag, with the name of its data
  const loaded = { __proto__: null };

  function unsupported(what, advice = "Leave it out, or build the text yourself.") {
    throw new RangeError(`A cell's Intl does not support ${what}. ${advice}`.trim());
  }

  function tagOf(locales) {
    const [tag = "en-US"] = Array.isArray(locales) ? locales : [locales];
    const [language, ...rest] = `${tag}`.split("-");
    const canonical = [language.toLowerCase(), ...rest.map((part) => part.toUpperCase())].join("-");
    return canonical === "default" ? "en-US" : canonical;
  }

  function localeOf(locales) {
    const tag = tagOf(locales);
    if (!Object.hasOwn(DEFAULTS, tag)) {
      unsupported(`the locale ${tag}`, `It has ${[...new Set(Object.values(DEFAULTS))].join(", ")}.`);
    }
    return (loaded[tag] ??= { tag, ...ask(`data ${DEFAULTS[tag]}`) });
  }

  // The option's value, which must be undefined or one of `allowed`.
  function choice(options, name, allowed) {
    const value = options[name];
    if (value !== undefined && !allowed.includes(value)) unsupported(`${name}: ${JSON.stringify(value)}`);
    return value;
  }

  function wholeNumber(options, name, least, most) {
    const value = options[name];
    if (value === undefined) return undefined;
    if (!(value >= least && value <= most)) throw new RangeError(`${name} value is out of range.`);
    return Math.floor(Number(value));
  }

  // Intl's constructors also work without `new`.
  const callable = (type) => new Proxy(type, { apply: (_, __, args) => new type(...args) });
  const joined = (parts) => parts.map((part) => part.value).join("");

  // "{a} b" as parts. `fill` gives the parts for each name in braces.
  const expand = (pattern, fill) =>
    pattern.split(/[{}]/).flatMap((piece, i) => (i % 2 ? fill(piece) : piece ? { type: "literal", value: piece } : []));

  return { callable, choice, expand, joined, localeOf, tagOf, unsupported, wholeNumber };
}
