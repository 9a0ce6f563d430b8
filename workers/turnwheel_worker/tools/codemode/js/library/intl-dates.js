// Intl.DateTimeFormat and a Date's toLocale methods. Patterns are looked up by the options that ask for them.
({ ask, library, state }) => {
  const { callable, choice, expand, joined, localeOf, unsupported, wholeNumber } = library("intl-locales");

  const NUMERIC = ["numeric", "2-digit"];
  const DATE_FIELDS = { weekday: ["short", "long"], year: NUMERIC, month: [...NUMERIC, "short", "long"], day: NUMERIC };
  const TIME_FIELDS = { hour: NUMERIC, minute: NUMERIC, second: NUMERIC };
  const STYLES = ["short", "medium", "long", "full"];
  const USUAL_DATE = { year: "numeric", month: "numeric", day: "numeric" };
  const USUAL_TIME = { hour: "numeric", minute: "numeric", second: "numeric" };
  const DAY_MS = 86_400_000;

  // A digit for each field: 0 if it is absent, or else its place among the field's forms.
  const keyOf = (options, fields) =>
    Object.entries(fields).map(([name, forms]) => forms.indexOf(choice(options, name, forms)) + 1).join("");

  const zones = { __proto__: null };
  const offsets = new Map();

  function zoneNamed(name = "UTC") {
    if (/^(etc\/)?(utc|gmt)$/i.test(name)) return "UTC";
    const zone = (zones[name] ??= ask(`zone ${name}`));
    if (!zone) throw new RangeError(`Invalid time zone specified: ${name}`);
    return zone;
  }

  function askOffset(zone, ms) {
    const question = `offset ${zone} ${Math.floor(ms / 1000)}`;
    if (!offsets.has(question)) offsets.set(question, ask(question));
    return offsets.get(question) ?? unsupported("a timeZone in that year");
  }

  // In seconds. Most days begin and end with the same offset, which saves asking for each moment.
  function offsetAt(zone, ms) {
    if (zone === "UTC") return 0;
    const midnight = Math.floor(ms / DAY_MS) * DAY_MS;
    const offset = askOffset(zone, midnight);
    return offset === askOffset(zone, midnight + DAY_MS) ? offset : askOffset(zone, ms);
  }

  const two = (number) => String(number).padStart(2, "0");

  function zoneName(locale, zone, offset, form) {
    const [short, long] = locale.utcNames;
    if (zone === "UTC" && !form.endsWith("Offset")) return form === "long" ? long : short;
    const names = locale.zoneNames?.[form];
    if (!names || offset % 60) unsupported(`the ${form} name of the time zone ${zone} in ${locale.tag}`);
    const known = names.find(([seconds, , members]) => seconds === offset && members.includes(` ${zone} `));
    if (known) return known[1];
    if (form === "long") unsupported(`the long name of the time zone ${zone} at that date`);
    const [sign, hours, minutes] = [offset < 0 ? "-" : "+", Math.floor(Math.abs(offset) / 3600), Math.abs(offset / 60) % 60];
    if (form === "longOffset") return `GMT${sign}${two(hours)}:${two(minutes)}`;
    return `GMT${sign}${hours}${minutes ? `:${two(minutes)}` : ""}`;
  }

  function cycleOf(options, locale) {
    if (options.hour12 !== undefined) return options.hour12 ? locale.hour12Cycle : "h23";
    return choice(options, "hourCycle", ["h11", "h12", "h23", "h24"]) ?? locale.hourCycle;
  }

  function patternFor(options, locale, cycle) {
    const { dates, times, joins, exceptions } = locale.patterns;
    const [dateStyle, timeStyle] = [choice(options, "dateStyle", STYLES), choice(options, "timeStyle", STYLES)];
    let [date, time] = [keyOf(options, DATE_FIELDS), keyOf(options, TIME_FIELDS)];
    if (dateStyle || timeStyle) {
      if (+date || +time || options.timeZoneName) throw new TypeError("dateStyle and timeStyle go with no other field");
      [date, time] = [dateStyle ?? date, timeStyle ?? time];
    }
    const hasHour = timeStyle || options.hour;
    time += (hasHour ? (cycle < "h2" ? "a" : "b") : "") + (options.timeZoneName ? "z" : "");
    const index = exceptions[`${date} ${time}`];
    const pattern =
      index === undefined
        ? time in times && (date === "0000" ? times[time] : time === "000" ? dates[date] : joins[date]?.replace("{time}", times[time]))
        : locale.patterns.unusual[index];
    return pattern || unsupported("that combination of date and time fields");
  }

  // What to show when the options name nothing, for each of the four ways to format.
  function withDefaults(options, needed, defaults) {
    const named = (fields) => Object.keys(fields).some((name) => options[name] !== undefined);
    if ((needed === "date" && options.timeStyle) || (needed === "time" && options.dateStyle)) {
      throw new TypeError(`Invalid option: ${needed === "date" ? "timeStyle" : "dateStyle"}`);
    }
    const enough = (needed !== "time" && named(DATE_FIELDS)) || (needed !== "date" && named(TIME_FIELDS));
    if (needed !== "date" && options.fractionalSecondDigits) return options;
    return enough || options.dateStyle || options.timeStyle ? options : { ...options, ...defaults };
  }

  class DateTimeFormat {
    #options;
    #locale;
    #pattern;
    #cycle;

    constructor(locales, options = {}) {
      options = withDefaults(options, "any", USUAL_DATE);
      for (const name of ["era", "dayPeriod"]) choice(options, name, []);
      choice(options, "calendar", ["gregory"]);
      choice(options, "numberingSystem", ["latn"]);
      choice(options, "timeZoneName", ["short", "long", "shortOffset", "longOffset"]);
      if (wholeNumber(options, "fractionalSecondDigits", 1, 3) && !options.second) {
        unsupported("fractionalSecondDigits without second");
      }
      this.#locale = localeOf(locales);
      this.#cycle = cycleOf(options, this.#locale);
      this.#pattern = patternFor(options, this.#locale, this.#cycle);
      const fixed = { locale: this.#locale.tag, calendar: "gregory", numberingSystem: "latn" };
      this.#options = { ...options, ...fixed, timeZone: zoneNamed(options.timeZone) };
    }

    formatToParts(date = state.now) {
      const ms = new Date(Number(date)).getTime();
      if (Number.isNaN(ms)) throw new RangeError("Invalid time value");
      const { timeZone, timeZoneName, timeStyle, fractionalSecondDigits } = this.#options;
      const offset = offsetAt(timeZone, ms);
      const local = new Date(ms + offset * 1000);
      const [year, hour] = [local.getUTCFullYear(), local.getUTCHours()];
      if (year < 1) unsupported("years before 1");
      const values = {
        weekday: local.getUTCDay(),
        year,
        month: local.getUTCMonth() + 1,
        day: local.getUTCDate(),
        dayPeriod: hour,
        hour: { h11: hour % 12, h12: hour % 12 || 12, h23: hour, h24: hour || 24 }[this.#cycle],
        minute: local.getUTCMinutes(),
        second: local.getUTCSeconds(),
      };
      const zoneForm = timeZoneName ?? (timeStyle === "full" ? "long" : "short");
      // A field is `{type}`, `{type:2}` for two digits, or `{type@n}` for a name from the nth list.
      return expand(this.#pattern, (field) => {
        const [type, detail] = field.split(/[:@]/);
        if (type === "timeZoneName") return { type, value: zoneName(this.#locale, timeZone, offset, zoneForm) };
        if (field.includes("@")) return { type, value: this.#locale.names[detail][values[type]] };
        const part = { type, value: detail ? two(values[type] % 100) : String(values[type]) };
        if (type !== "second" || !fractionalSecondDigits) return part;
        const value = String(1000 + local.getUTCMilliseconds()).slice(1, 1 + fractionalSecondDigits);
        return [part, { type: "literal", value: this.#locale.numbers.decimalMark }, { type: "fractionalSecond", value }];
      });
    }

    // Like V8, this writes a plain space where the data has a narrow one.
    get format() { return (date) => joined(this.formatToParts(date)).replaceAll("\u202f", " "); }
    resolvedOptions() { return { ...this.#options }; }
  }

  const method = (needed, defaults) => (date, locales, options = {}) =>
    Number.isNaN(date.getTime())
      ? "Invalid Date"
      : new DateTimeFormat(locales, withDefaults(options, needed, defaults)).format(date);

  return {
    DateTimeFormat: callable(DateTimeFormat),
    toLocaleString: method("any", { ...USUAL_DATE, ...USUAL_TIME }),
    toLocaleDateString: method("date", USUAL_DATE),
    toLocaleTimeString: method("time", USUAL_TIME),
  };
}
