// Writes the data behind a cell's Intl, by asking Node's own, which has it from the Unicode CLDR.
//
//   node tests/codemode/node/record-locales.js workers/turnwheel_worker/tools/codemode/js/data
const fs = require("node:fs");

const LOCALES = `en-US en-GB en-CA en-AU en-IN de-DE fr-FR es-ES es-MX it-IT nl-NL pt-BR sv-SE ja-JP zh-CN`.split(" ");
const STYLES = ["short", "medium", "long", "full"];
const NUMERIC = ["numeric", "2-digit"];
const DATE_FIELDS = { weekday: ["short", "long"], year: NUMERIC, month: [...NUMERIC, "short", "long"], day: NUMERIC };
const TIME_FIELDS = { hour: NUMERIC, minute: NUMERIC, second: NUMERIC };
const CURRENCIES = `AED ARS AUD BDT BHD BRL CAD CHF CLP CNY CZK DKK EGP EUR GBP HKD ILS INR ISK JPY KES KRW KWD MXN MYR
  NGN NOK NZD PEN PHP PLN RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR`.split(/\s+/);
// Every field of this moment has one digit, so padding shows.
const PROBE = Date.UTC(2009, 2, 5, 4, 7, 8);

const range = (length, make = (i) => i) => Array.from({ length }, (_, i) => make(i));
const partOf = (parts, type) => parts.find((part) => part.type === type)?.value;

function indexIn(list, item) {
  const at = list.findIndex((each) => JSON.stringify(each) === JSON.stringify(item));
  return at < 0 ? list.push(item) - 1 : at;
}

// Every way to ask for the fields, each under the key that intl-dates.js looks it up by.
const combinations = (fields) =>
  Object.entries(fields).reduce(
    (all, [name, forms]) =>
      all.flatMap(([key, options]) => [undefined, ...forms].map((form, i) => [key + i, { ...options, [name]: form }])),
    [["", {}]],
  );

const withCycles = ([key, options]) =>
  options.hour || options.timeStyle
    ? [[`${key}a`, { ...options, hourCycle: "h12" }], [`${key}b`, { ...options, hourCycle: "h23" }]]
    : [[key, options]];

function recordDates(locale) {
  const names = [];
  const MOMENTS = {
    weekday: range(7, (day) => Date.UTC(2009, 2, 1 + day)),
    month: range(13, (month) => Date.UTC(2009, month - 1, 5)),
    dayPeriod: range(24, (hour) => Date.UTC(2009, 2, 5, hour)),
  };

  function pattern(options) {
    const format = new Intl.DateTimeFormat(locale, { ...options, timeZone: "UTC" });
    const field = ({ type, value }) => {
      if (type === "literal") return value;
      if (/^\d+$/.test(value) || type === "timeZoneName") return `{${type}${value[0] === "0" ? ":2" : ""}}`;
      return `{${type}@${indexIn(names, MOMENTS[type].map((moment) => partOf(format.formatToParts(moment), type)))}}`;
    };
    return format.formatToParts(PROBE).map(field).join("");
  }

  // A pattern with a date and a time is nearly always the date's join with the time's pattern in it.
  const patterns = { dates: {}, times: {}, joins: {}, exceptions: {}, unusual: [] };
  function recordAll(dates, times) {
    for (const [key, options] of times) patterns.times[key] = key === "000" ? "" : pattern(options);
    for (const [date, dateOptions] of dates) {
      patterns.dates[date] = pattern(dateOptions);
      const actual = times.filter(([time]) => time !== "000").map(([time, options]) => [time, pattern({ ...dateOptions, ...options })]);
      const misses = (join) => actual.filter(([time, text]) => join.replace("{time}", patterns.times[time]) !== text);
      const joins = actual.map(([time, text]) => text.replace(patterns.times[time], "{time}"));
      patterns.joins[date] = [...new Set(joins)].sort((a, b) => misses(a).length - misses(b).length)[0];
      for (const [time, text] of misses(patterns.joins[date])) {
        patterns.exceptions[`${date} ${time}`] = indexIn(patterns.unusual, text);
      }
    }
  }

  // Times with a gap, such as hours and seconds, are left out, and so are dates with a year and a day alone.
  const times = combinations(TIME_FIELDS).filter(([key]) => !/^[12]0[12]|^00[12]/.test(key)).flatMap(withCycles);
  const zoned = times.filter(([key]) => key[0] !== "0").map(([key, options]) => [`${key}z`, { ...options, timeZoneName: "short" }]);
  const dates = combinations(DATE_FIELDS).filter(([key]) => !/^0000|^.[12]0[12]/.test(key));
  recordAll(dates, [...times, ...zoned]);
  recordAll(STYLES.map((dateStyle) => [dateStyle, { dateStyle }]), STYLES.flatMap((timeStyle) => withCycles([timeStyle, { timeStyle }])));

  const utcName = (timeZoneName) =>
    partOf(new Intl.DateTimeFormat(locale, { timeZone: "UTC", timeZoneName }).formatToParts(0), "timeZoneName");
  return {
    hourCycle: new Intl.DateTimeFormat(locale, { hour: "numeric" }).resolvedOptions().hourCycle,
    hour12Cycle: locale === "ja-JP" ? "h11" : "h12",
    utcNames: [utcName("short"), utcName("long")],
    names,
    patterns,
  };
}

// For each form, `[offset in seconds, name, zones]` wherever the name is not just the offset.
function recordZoneNames(locale) {
  const listed = fs.readFileSync("/usr/share/zoneinfo/tzdata.zi", "utf8").matchAll(/^(?:Z|L \S+) (\S+)/gm);
  const zones = [...listed].map((match) => match[1]).filter((zone) => zone !== "Factory");
  const nameAt = (timeZone, timeZoneName, moment) =>
    partOf(new Intl.DateTimeFormat(locale, { timeZone, timeZoneName }).formatToParts(moment), "timeZoneName");

  function record(form) {
    const members = {};
    for (const zone of zones) {
      for (const moment of [Date.UTC(2025, 0, 15), Date.UTC(2025, 6, 15)]) {
        const [, sign = "+", hours = 0, minutes = 0] = nameAt(zone, "longOffset", moment).match(/([+-])(\d+):(\d+)/) ?? [];
        const name = nameAt(zone, form, moment);
        const key = JSON.stringify([(sign + 1) * (hours * 3600 + minutes * 60), name]);
        if (!/^GMT[+-]/.test(name)) (members[key] ??= new Set()).add(zone);
      }
    }
    return Object.entries(members).map(([key, all]) => [...JSON.parse(key), ` ${[...all].join(" ")} `]);
  }

  return { short: record("short"), shortOffset: [], longOffset: [], ...(locale === "en-US" && { long: record("long") }) };
}

function recordNumbers(locale) {
  const parts = (number, options) => new Intl.NumberFormat(locale, options).formatToParts(number);
  const piece = ({ type, value }) =>
    ({ literal: value, integer: "{number}", currency: "{currency}" })[type] ?? `{${type}:${value}}`;
  const signed = (options) =>
    [[1, "auto"], [-1, "auto"], [1, "always"]].map(([number, signDisplay]) =>
      parts(number, { ...options, signDisplay, maximumFractionDigits: 0 }).map(piece).join(""),
    );

  const currency = [];
  const currencies = CURRENCIES.map((code) => {
    const options = { style: "currency", currency: code };
    const forms = ["symbol", "narrowSymbol", "code"].map((currencyDisplay) => [
      partOf(parts(1, { ...options, currencyDisplay }), "currency"),
      indexIn(currency, signed({ ...options, currencyDisplay })),
    ]);
    return [code, [new Intl.NumberFormat(locale, options).resolvedOptions().maximumFractionDigits, ...forms]];
  });
  const numbers = {
    decimalMark: partOf(parts(0.5), "decimal"),
    groupMark: partOf(parts(1e6), "group"),
    groupsFrom: partOf(parts(1000), "group") ? 4 : 5,
    laterGroupSize: parts(1e9).at(-3).value.length,
    decimal: signed({}),
    percent: signed({ style: "percent" }),
    currency,
  };
  return { numbers, currencies: Object.fromEntries(currencies) };
}

// Latin, Greek and Cyrillic letters, punctuation, symbols and emoji.
function recordCollation() {
  const BLOCKS = [[0, 0x17f], [0x300, 0x33f], [0x391, 0x3c9], [0x400, 0x45f], [0x490, 0x491],
    [0x2000, 0x205e], [0x20a0, 0x20bf], [0x2190, 0x22ff], [0x25a0, 0x27bf], [0xfe0f, 0xfe0f], [0x1f300, 0x1faff]];
  const [base, accent, variant] = ["base", "accent", "variant"].map((sensitivity) => new Intl.Collator("en", { sensitivity }).compare);
  const spellings = { ø: "o\u0338", Ø: "O\u0338", ł: "l\u0335", Ł: "L\u0335", đ: "d\u0335", Đ: "D\u0335" };
  Object.assign(spellings, { ß: "ss", æ: "ae", Æ: "AE", œ: "oe", Œ: "OE" });
  const all = BLOCKS.flatMap(([first, last]) => range(last - first + 1, (i) => String.fromCodePoint(first + i)))
    .filter((each) => /\P{Cn}/u.test(each) && !spellings[each])
    .sort(variant);
  const isBare = (each) => each.normalize("NFKD") === each;
  const isOwnLetter = (each) => isBare(each) || (each.normalize("NFD") !== each && base(each, each.normalize("NFD")[0]));
  const letters = [];
  for (const each of all.filter((each) => base(each, "") && isOwnLetter(each))) {
    const [first] = letters.at(-1) ?? [""];
    if (base(each, first)) letters.push(each);
    else if (!accent(each, first) && each.toLowerCase() === first) letters[letters.length - 1] += each;
  }
  return {
    ignored: all.filter((each) => !variant(each, "")).join(""),
    accents: all.filter((each, i) => !base(each, "") && accent(each, all[i - 1] ?? "") && isBare(each)).join(""),
    letters,
    spellings,
  };
}

const write = (name, data) => fs.writeFileSync(`${process.argv[2]}/${name}.json`, `${JSON.stringify(data)}\n`);
const tags = {};
for (const locale of LOCALES) {
  tags[locale] = locale;
  tags[locale.slice(0, 2)] ??= locale;
  const zoneNames = locale.startsWith("en") ? recordZoneNames(locale) : undefined;
  write(locale, { ...recordDates(locale), ...recordNumbers(locale), zoneNames });
}
write("locales", tags);
write("collation", recordCollation());
