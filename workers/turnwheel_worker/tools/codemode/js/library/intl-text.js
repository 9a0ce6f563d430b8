// Intl.Collator, localeCompare and the locale's case. Text is compared by letters, then accents, then case.
({ ask, library }) => {
  const { callable, choice, tagOf, unsupported } = library("intl-locales");
  const { ignored, letters, accents, spellings } = ask("data collation");

  // These languages keep Unicode's default order. The next ones do for ASCII, but not for their own letters.
  const DEFAULT_ORDER = /^(en|de|fr(?!-CA)|it|nl|pt|id)(-[A-Z]{2})?$/;
  const DEFAULT_FOR_ASCII = /^(es|fr|sv|fi|pl|ru|ja|ko|zh)(-[A-Z]{2})?$/;
  const IN_CODE_ORDER = /[\u4e00-\u9fa5]/;
  const LEVELS = { base: 1, accent: 2, variant: 3 };
  const MAX_KEYS = 50_000;

  // A weight is one character of a key, so that keys compare as plain strings. "\0" ends a level.
  const weight = String.fromCharCode;
  const [PLAIN, UNKNOWN] = ["\x01", "\uffff"];
  const weights = new Map();
  letters.forEach((forms, rank) => {
    [...forms].forEach((form) => weights.set(form, [weight(2 + rank), PLAIN, form === form.toLowerCase() ? "a" : "c"]));
  });
  [...accents].forEach((accent, rank) => weights.set(accent, ["", weight(2 + rank), "a"]));
  for (const character of ignored) weights.set(character, ["", "", ""]);
  const ZERO = weights.get("0")[0];

  function weigh(character) {
    const pieces = spellings[character] ?? character.normalize("NFD");
    if (pieces === character) {
      return [IN_CODE_ORDER.test(character) ? character : UNKNOWN + character, PLAIN, "a"];
    }
    const [letter, accent, form] = [0, 1, 2].map((level) => [...pieces].map((piece) => weightsOf(piece)[level]).join(""));
    // A ligature such as ß differs from its letters as a capital does, but less.
    return [letter, accent, /^\p{L}{2}/u.test(pieces) ? form.replaceAll("a", "b").replaceAll("c", "d") : form];
  }

  function weightsOf(character) {
    if (!weights.has(character)) weights.set(character, weigh(character));
    return weights.get(character);
  }

  function keyOf(text, { sensitivity, numeric, caseFirst, ignorePunctuation }) {
    let [letter, accent, form] = ["", "", ""];
    text = text.normalize("NFC");
    for (const piece of numeric ? (text.match(/\d+|./gsu) ?? []) : text) {
      if (ignorePunctuation && /[\p{P}\s]/u.test(piece)) continue;
      const digits = numeric && /^\d/.test(piece) && piece.replace(/^0+(?=.)/, "");
      const found = digits ? [ZERO + weight(digits.length) + digits, PLAIN, "a"] : weightsOf(piece);
      letter += found[0];
      accent += found[1];
      form += found[2];
    }
    if (caseFirst === "upper") form = form.replace(/[cd]/g, (capital) => capital.toUpperCase());
    return [letter, accent, form].slice(0, LEVELS[sensitivity]).join("\0");
  }

  // A character with no data is harmless unless the order turns on it.
  function checkDecided(a, b) {
    let at = 0;
    while (a[at] === b[at]) at++;
    const key = [a, b].find((each) => each.slice(Math.max(at - 2, 0), at + 1).includes(UNKNOWN));
    if (!key) return;
    const [character] = key.slice(key.lastIndexOf(UNKNOWN, at) + 1);
    unsupported(`comparing "${character}"`, "Compare with < and > instead.");
  }

  class Collator {
    #options;
    #keys = new Map();

    constructor(locales, options = {}) {
      const locale = tagOf(locales);
      if (!DEFAULT_ORDER.test(locale) && !DEFAULT_FOR_ASCII.test(locale)) unsupported(`comparing in ${locale}`);
      choice(options, "collation", ["default"]);
      this.#options = {
        locale,
        usage: choice(options, "usage", ["sort"]) ?? "sort",
        sensitivity: choice(options, "sensitivity", ["base", "accent", "variant"]) ?? "variant",
        ignorePunctuation: Boolean(options.ignorePunctuation),
        numeric: Boolean(options.numeric),
        caseFirst: choice(options, "caseFirst", ["upper", "lower", "false"]) ?? "false",
      };
    }

    #key(text) {
      const { locale } = this.#options;
      if (!DEFAULT_ORDER.test(locale) && /[^\0-\x7f]/.test(text)) unsupported(`comparing "${text}" in ${locale}`);
      if (this.#keys.size === MAX_KEYS) this.#keys.clear();
      const key = keyOf(text, this.#options);
      this.#keys.set(text, key);
      return key;
    }

    #compare = (first, second) => {
      const a = this.#keys.get(first) ?? this.#key(`${first}`);
      const b = this.#keys.get(second) ?? this.#key(`${second}`);
      if (a === b) return 0;
      if (a.includes(UNKNOWN) || b.includes(UNKNOWN)) checkDecided(a, b);
      return a < b ? -1 : 1;
    };

    get compare() { return this.#compare; }
    resolvedOptions() { return { ...this.#options }; }
  }

  // A sort calls localeCompare over and over, so each set of arguments keeps its collator.
  const collators = new Map();

  function localeCompare(text, other, locales, options) {
    const { sensitivity, numeric, caseFirst, ignorePunctuation, usage, collation } = options ?? {};
    const name = options ? [locales, sensitivity, numeric, caseFirst, ignorePunctuation, usage, collation].join() : `${locales}`;
    if (!collators.has(name)) collators.set(name, new Collator(locales, options).compare);
    return collators.get(name)(text, other);
  }

  function hasDotlessI(locales) {
    if (/^(el|lt)\b/.test(tagOf(locales))) unsupported(`changing case in ${tagOf(locales)}`);
    return /^(tr|az)\b/.test(tagOf(locales));
  }

  return {
    Collator: callable(Collator),
    localeCompare,
    toLocaleLowerCase: (text, locales) =>
      (hasDotlessI(locales) ? text.replace(/İ|I\u0307/g, "i").replaceAll("I", "ı") : text).toLowerCase(),
    toLocaleUpperCase: (text, locales) => (hasDotlessI(locales) ? text.replaceAll("i", "İ") : text).toUpperCase(),
  };
}
