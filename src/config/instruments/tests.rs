use super::*;
use crate::config::{Config, Overrides};

fn load(instrument: &str) -> Result<Config, String> {
    let text = format!("instruments: [{{name: a, {instrument}}}]");
    Config::parse(&text, None, &Overrides::default(), &|_| None).map_err(|error| error.cause)
}

#[test]
fn mistakes_are_named() {
    let modbus = |point: &str| format!("protocol: modbus, tcp: plc, points: {{p: {{{point}}}}}");
    let scpi = |point: &str| format!("protocol: scpi, tcp: psu, points: {{p: {{{point}}}}}");
    for (instrument, expected) in [
        ("protocol: modbos".into(), "did you mean `modbus`"),
        ("protocol: scpi".into(), "needs one connection"),
        ("protocol: scpi, tcp: a, serial: /dev/ttyS0".into(), "needs one connection"),
        ("protocol: lines, tcp: a".into(), "a host and a port"),
        ("protocol: mqtt, tcp: 'mqtt://a:1883'".into(), "a host and a port"),
        ("protocol: scpi, tcp: a, baud: 9600".into(), "needs `serial`"),
        ("protocol: scpi, serial: COM3".into(), "a full path"),
        (r"protocol: scpi, tcp: a, terminator: '\r\n'".into(), "write lf, cr or crlf"),
        ("protocol: scpi, tcp: a".into(), "needs 1 to 256 points"),
        ("protocol: modbus, serial: /dev/ttyS0, unit_id: 0".into(), "every device at once"),
        (modbus("register: input, address: 0"), "type` needs a value"),
        (modbus("register: input, address: 65535, type: int32"), "from 0 to 65534"),
        (modbus("register: input, address: 0, type: int16, writable: true"), "only for holding"),
        (modbus("register: coil, address: 0, safe: 0"), "a point that can be written"),
        (modbus("register: coil, address: 0, writable: true, max_on: 1m"), "needs a `safe`"),
        (scpi("unit: V"), "read` needs a value"),
        (scpi("write: VOLT"), "needs {value}"),
        (scpi(r#"read: "A?\nB?""#), "one line"),
        (scpi("read: A?, pattern: x"), "one group"),
        (scpi("read: A?, scale: '0,1'"), "must be a number"),
        (scpi("read: A?, maximum: nan"), "must be a number"),
        (scpi("read: A?, minimum: 2, maximum: 1"), "above the maximum"),
        ("protocol: mqtt, tcp: a, points: {p: {topic: lab/+}}".into(), "one topic"),
        ("protocol: gpio, points: {p: {line: 1, writable: true}}".into(), "safe` needs a value"),
        ("protocol: gpio, points: {p: {line: 1}, q: {line: 1}}".into(), "another point's"),
    ] {
        let cause = load(&instrument).expect_err(&instrument);
        assert!(cause.contains(expected), "{instrument}: {cause}");
    }
}

#[test]
fn an_address_from_a_manual_is_warned_of() {
    for (register, address, warned) in
        [("holding", "40001", true), ("input", "30001", true), ("holding", "0x100", false)]
    {
        let point = format!("{{register: {register}, address: {address}, type: int16}}");
        let config = load(&format!("protocol: modbus, tcp: plc, points: {{p: {point}}}")).unwrap();
        assert_eq!(config.warnings.iter().any(|warning| warning.ends_with("means 0")), warned);
    }
}

#[test]
fn a_definition_reads_the_same_from_anywhere() {
    let config =
        load("protocol: MQTT, tcp: Broker, ca_file: ca.pem, points: {p: {topic: \"é\\t😀\"}}");
    let first = &config.unwrap().instruments[0];
    let again = Instrument::parse(&first.definition, Path::new("/elsewhere")).unwrap();
    let shown = |it: &Instrument| format!("{:?} {:?}", it.protocol, it.points);
    assert_eq!(shown(&again), shown(first));
    assert!(shown(first).contains("broker:8883"));
}
