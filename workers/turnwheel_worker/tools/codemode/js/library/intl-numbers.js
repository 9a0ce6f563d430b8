// Intl.NumberFormat and a number's toLocaleString.
({ library }) => {
  const { callable, choice, expand, joined, localeOf, unsupported, wholeNumber } = library("intl-locales");
  const SCALES = ["", "K", "M", "B", "T"];
  const LONG_SCALES = ["", " thousand", " million", " billion", " trillion"];

  // A number's size is `0.digits` times ten to the power `point`. Rounding works on these, never on binary.
  function decimal(text) {
    const [, whole, fraction = "", exponent = 0] = text.match(/(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i);
    const digits = (whole + fraction).replace(/^0+/, "");
    return { digits, point: digits ? digits.length - fraction.length + Number(exponent) : 1 };
  }

  // Keeps the first `count` digits. A half goes away from zero.
  function rounded({ digits, point }, count) {
    if (count >= digits.length) return { digits, point };
    const kept = digits.slice(0, Math.max(count, 0));
    if (!(digits[count] >= "5")) return { digits: kept, point: kept ? point : 1 };
    const raised = String(BigInt(kept) + 1n);
    return { digits: raised, point: point + raised.length - kept.length };
  }

  function precisionOf(options, usualLeast, usualMost) {
    const leastDigits = wholeNumber(options, "minimumSignificantDigits", 1, 21);
    const mostDigits = wholeNumber(options, "maximumSignificantDigits", leastDigits ?? 1, 21);
    if (leastDigits || mostDigits) {
      return { minimumSignificantDigits: leastDigits ?? 1, maximumSignificantDigits: mostDigits ?? 21 };
    }
    const least = wholeNumber(options, "minimumFractionDigits", 0, 100);
    const most = wholeNumber(options, "maximumFractionDigits", least ?? 0, 100);
    if (options.notation === "compact" && least === undefined && most === undefined) return {};
    return {
      minimumFractionDigits: least ?? Math.min(usualLeast, most ?? usualLeast),
      maximumFractionDigits: most ?? Math.max(usualMost, least ?? 0),
    };
  }

  class NumberFormat {
    #options;
    #locale;
    #patterns; // for a number with no sign, a minus and a plus
    #currency;

    constructor(locales, options = {}) {
      const locale = (this.#locale = localeOf(locales));
      const style = choice(options, "style", ["decimal", "percent", "currency"]) ?? "decimal";
      const notation = choice(options, "notation", ["standard", "compact"]) ?? "standard";
      const usual = { roundingMode: "halfExpand", roundingPriority: "auto", roundingIncrement: 1 };
      Object.assign(usual, { trailingZeroDisplay: "auto", numberingSystem: "latn", currencySign: "standard" });
      for (const name in usual) choice(options, name, [usual[name]]);
      if (notation === "compact" && (!/^en(-US)?$/.test(locale.tag) || style === "percent")) {
        unsupported('notation: "compact" with a percentage, or in a locale other than en-US');
      }
      let places = style === "percent" ? [0, 0] : [0, 3];
      this.#patterns = locale.numbers[style];
      if (style === "currency") places = this.#useCurrency(options);
      this.#options = {
        locale: locale.tag,
        style,
        currency: this.#currency && options.currency.toUpperCase(),
        notation,
        compactDisplay: choice(options, "compactDisplay", style === "currency" ? ["short"] : ["short", "long"]),
        signDisplay: choice(options, "signDisplay", ["auto", "always", "exceptZero", "negative", "never"]) ?? "auto",
        useGrouping: choice(options, "useGrouping", [true, false, "always", "auto", "min2"]),
        minimumIntegerDigits: wholeNumber(options, "minimumIntegerDigits", 1, 21) ?? 1,
        ...precisionOf(options, ...places),
      };
    }

    #useCurrency(options) {
      if (options.currency === undefined) throw new TypeError("Currency code is required with currency style.");
      const displays = ["symbol", "narrowSymbol", "code"];
      const display = displays.indexOf(choice(options, "currencyDisplay", displays) ?? "symbol");
      const known = this.#locale.currencies[`${options.currency}`.toUpperCase()];
      const [places, ...forms] = known ?? unsupported(`the currency ${options.currency}`);
      const [symbol, patterns] = forms[display];
      [this.#currency, this.#patterns] = [symbol, this.#locale.numbers.currency[patterns]];
      return [places, places];
    }

    #round(number) {
      const { maximumSignificantDigits: digits, maximumFractionDigits: places } = this.#options;
      // Compact notation keeps two digits, or all of the whole part.
      return rounded(number, digits ?? (places === undefined ? Math.max(number.point, 2) : number.point + places));
    }

    // The rounded number, and how many thousands were taken out of it.
    #scale({ digits, point }) {
      if (digits && this.#options.style === "percent") point += 2;
      const most = this.#options.notation === "compact" ? SCALES.length - 1 : 0;
      for (let scale = Math.min(Math.max(Math.floor((point - 1) / 3), 0), most); ; scale++) {
        const number = this.#round({ digits, point: point - 3 * scale });
        if (number.point <= 3 || scale === most) return [number, scale];
      }
    }

    #digitParts({ digits, point }, scale) {
      const { useGrouping, notation, compactDisplay, ...options } = this.#options;
      const { decimalMark, groupMark, groupsFrom, laterGroupSize } = this.#locale.numbers;
      const whole = (point > 0 ? digits.slice(0, point).padEnd(point, "0") : "").padStart(options.minimumIntegerDigits, "0");
      const fraction = (point < 0 ? "0".repeat(-point) + digits : digits.slice(point))
        .replace(/0+$/, "")
        .padEnd(options.minimumFractionDigits ?? (options.minimumSignificantDigits ?? point) - point, "0");
      const usual = notation === "compact" && !useGrouping ? 5 : groupsFrom;
      const from = { true: 4, always: 4, min2: 5, false: Infinity }[useGrouping] ?? usual;
      const groups = whole.length < from ? [whole] : whole.split(new RegExp(`(?=(?:\\d{${laterGroupSize}})*\\d{3}$)`));
      const parts = groups.flatMap((value) => [{ type: "group", value: groupMark }, { type: "integer", value }]).slice(1);
      if (fraction) parts.push({ type: "decimal", value: decimalMark }, { type: "fraction", value: fraction });
      if (scale) parts.push({ type: "compact", value: (compactDisplay === "long" ? LONG_SCALES : SCALES)[scale] });
      return parts;
    }

    formatToParts(value) {
      const isExact = typeof value === "bigint" || (typeof value === "string" && /^-?\d+(\.\d+)?$/.test(value));
      const number = Number(value);
      let parts = [Number.isNaN(number) ? { type: "nan", value: "NaN" } : { type: "infinity", value: "∞" }];
      let isZero = Number.isNaN(number);
      if (isExact || Number.isFinite(number)) {
        const [scaled, scale] = this.#scale(decimal(String(isExact ? value : number)));
        [parts, isZero] = [this.#digitParts(scaled, scale), !scaled.digits];
      }
      const [NONE, MINUS, PLUS] = this.#patterns;
      const [minus, plus] = number < 0 || Object.is(number, -0) ? [MINUS, MINUS] : [NONE, PLUS];
      const signed = { auto: minus, always: plus, exceptZero: !isZero && plus, negative: !isZero && minus };
      return expand(signed[this.#options.signDisplay] || NONE, (piece) => {
        const [type, text = this.#currency] = piece.split(":");
        return type === "number" ? parts : { type, value: text };
      });
    }

    get format() { return (value) => joined(this.formatToParts(value)); }
    resolvedOptions() { return { ...this.#options }; }
  }

  return {
    NumberFormat: callable(NumberFormat),
    toLocaleString: (number, locales, options) => new NumberFormat(locales, options).format(number.valueOf()),
  };
}
