//// dates as tools write them
return (await tools.list_orders()).map((order) => new Date(order.placed).toJSON());
//// dates as people write them
return ["1/5/2025", "13/01/2025", "Jan 5, 2025 3:04 PM", "5 March 2025", "Sun, 05 Jan 2025 10:00:00 -0500", "2025-02-30",
  "2025-01-05 10:00:00.123456+05:30", "2025-01-05t10:00z", "2025-00-10", "Q3 2025", "n/a", ""].map((text) => `${Date.parse(text)}`);
//// date arithmetic
const due = new Date((await tools.get_order({ id: 42 })).placed);
due.setMonth(due.getMonth() + 1);
return [due.toISOString().slice(0, 10), due.getDay(), Math.ceil((due - new Date(2025, 0, 1)) / 864e5)];
//// a date in a sentence
const at = new Date((await tools.get_order({ id: 45 })).placed);
return [`Placed ${at}`, at.toDateString(), at.toTimeString(), at.toUTCString()];
//// dates with no arguments
const at = new Date("2025-03-09T06:30:00Z");
return [at.toLocaleString(), at.toLocaleDateString(), at.toLocaleTimeString(), new Date(NaN).toLocaleString()];
//// a date in each locale
const at = new Date("2025-03-09T16:30:00Z");
return ["en-GB", "en-CA", "de-DE", "de", "fr-FR", "es-ES", "it-IT", "nl-NL", "pt-BR", "sv-SE", "ja-JP", "zh-CN"]
  .flatMap((locale) => [at.toLocaleDateString(locale), at.toLocaleString(locale)]);
//// names of days and months
const at = new Date("2024-12-25");
return [
  at.toLocaleDateString("en-US", { weekday: "long" }),
  at.toLocaleString("default", { month: "short", year: "2-digit" }),
  at.toLocaleDateString("de-DE", { weekday: "long", year: "numeric", month: "long", day: "numeric" }),
  at.toLocaleDateString("fr-FR", { dateStyle: "full" }),
];
//// either side of a change of the clocks
return ["2025-03-09T06:59:59Z", "2025-03-09T07:00:00Z", "2025-11-02T05:30:00Z", "2025-11-02T06:30:00Z"]
  .map((text) => new Date(text).toLocaleString("en-US", { timeZone: "America/New_York", timeZoneName: "short" }));
//// one meeting in several zones
const at = new Date((await tools.get_order({ id: 45 })).placed);
return ["Europe/London", "Asia/Kolkata", "Australia/Sydney", "America/Los_Angeles"].map((timeZone) =>
  at.toLocaleTimeString("en-GB", { timeZone, hour: "2-digit", minute: "2-digit" }));
//// the parts of a date
const format = new Intl.DateTimeFormat("en-US", { timeZone: "Asia/Tokyo", dateStyle: "medium", timeStyle: "short" });
return format.formatToParts(new Date("2025-01-31T23:15:00Z")).filter((part) => part.type !== "literal");
//// a zone that does not exist | fails: Invalid time zone
return new Date(0).toLocaleString("en-US", { timeZone: "Mars/Olympus" });
//// a locale with no data | fails: does not support the locale th-TH
return new Date(0).toLocaleDateString("th-TH");
//// thousands
return [1234567.891, -0.5, 1e21, 12n ** 12n].flatMap((n) => [undefined, "de-DE", "en-IN", "fr-FR"].map((locale) => n.toLocaleString(locale)));
//// percentages
return [0.256, 1.5, -0.004].flatMap((n) => [
  n.toLocaleString("en-US", { style: "percent" }),
  n.toLocaleString("de-DE", { style: "percent", minimumFractionDigits: 1, signDisplay: "exceptZero" }),
]);
//// money
const { price } = await tools.get_order({ id: 42 });
return [["en-US", "USD"], ["en-GB", "GBP"], ["de-DE", "EUR"], ["ja-JP", "JPY"], ["en-US", "CHF"]]
  .flatMap(([locale, currency]) => [price, -0.005].map(new Intl.NumberFormat(locale, { style: "currency", currency }).format));
//// compact numbers and significant digits
return [999, 1250, 999_999, 1.5e9].flatMap((n) => [
  Intl.NumberFormat("en", { notation: "compact" }).format(n),
  n.toLocaleString("en-US", { maximumSignificantDigits: 2 }),
]);
//// units | fails: does not support style: "unit"
return (5).toLocaleString("en-US", { style: "unit", unit: "kilometer" });
//// names in order
return (await tools.list_orders()).map((order) => order.customer).sort((a, b) => a.localeCompare(b));
//// awkward names in order
return ["Øre", "_x", "10", "9", "Åke", "ñu", "a b", "ab", "a-b", "A", "a", "Straße", "strasse", "Иван", "田中", "🙂"].sort(Intl.Collator().compare);
//// files in natural order
return ["v10.txt", "V2.txt", "v1.txt", "v02.txt"].sort((a, b) => a.localeCompare(b, undefined, { numeric: true, sensitivity: "base" }));
//// Swedish order | fails: does not support comparing
return ["Åke", "Zoe"].sort((a, b) => a.localeCompare(b, "sv"));
//// Turkish case
return ["ISPARTA".toLocaleLowerCase("tr"), "izmir".toLocaleUpperCase("tr-TR"), "izmir".toLocaleUpperCase()];
//// lists, plurals and relative times
return [
  new Intl.ListFormat("en").format(["a", "b", "c"]),
  [1, 2, 11, 23].map((n) => new Intl.PluralRules("en", { type: "ordinal" }).select(n)),
  [-1, 3].map((n) => new Intl.RelativeTimeFormat("en", { numeric: "auto" }).format(n, "day")),
];
