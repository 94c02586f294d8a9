"""Writes a fuzz target's first inputs, from the parity cases: python3 seeds.py TARGET FOLDER.

It needs only the standard library, so that it runs before fullpass is built.
"""

import base64
import json
import struct
import sys
import zlib
from pathlib import Path

PARITY = Path(__file__).resolve().parents[2] / "tests" / "parity"
TEXTS = {
    "csv": [
        b'fare,company,note\r\n12.5,"Blue, Ribbon","said ""hi""\nand left"\r\n'
        b",,\r\n\r\n7, Flash ,\x1a",
        b'\xef\xbb\xbfa;b;c;d\r1,5;"x" y;;\'=1\n',
        b'a\tb\tc\td\n"open\t|\n',
        b'7,"a ""b""",2024-01-31T10:00:00.123456789Z,-1.5e3\r\n12,"x\ny",31/01/2024,NA\n' * 4,
        b'1::"say \\"hi\\""::1.234,5::true\n' * 4,
    ],
    "json": [
        b'{"a": -1.5e3, "b": [[1, null], []], "c": [{"d": "7"}, {}]}\r\n{"c": null, "a": NaN}\n',
        b'{"a":"\\u00e9\\ud83d\\ude00\\n\xc3\xa9","b":true,"c.d":{"e":-Infinity}}',
        b'{"a": 18446744073709551615}\n{"a": 100000000000000000000, "b": [1e999, " NA"]}',
    ],
    "libsvm": [
        b"2 qid:7 1:0.5 #d=a:b\r\n\r\n0 qid:7 3:1\r\n",
        b"-1.25 9:1e-3 2:-7 9:nan\n+1 199:3.4e38\t0:inf 4:.5 5:NA 6:null 7:1e308",
        b"0.123456789012345678 qid:\xc3\xa9 9223372036854775807:0x1p4\n",
    ],
    "scalars": [
        b" -12.5e-40",
        b"+9223372036854775807",
        b"nan(1)",
        b"2024-02-29T23:59:59.1234567+05:30",
        b"Mon Feb  5 01:02:03 2024 -0800\n%c %z",
        b"19 99 53 7 366 11 PM 1700000000\n%C %y %V %u %j %I %p %s",
        # A zone with one change and two rules; a case table with one record of each kind.
        b"instants\n" + struct.pack("<12q", 1, 1 << 17, 3, 8, 6, 0, 3600, 11, 1, 6, 0, 0),
        "AΣ' ÀßΣ𐐀\n".encode()
        + struct.pack("<7i", 0, 1, 0xC0 << 10 | 44, 32, 1, 0xDF << 10, 0x73)
        + struct.pack("<5i", 0x73, 0, 2, 0x27 << 10 | 1, 0x41 << 10 | 2),
        # A character that expands to nothing, between the halves of another.
        b"\xc3\xc3\x80\x9f\n" + struct.pack("<7i", 0, 0, 1, 0xC0 << 10, 0, 0, 0),
    ],
}


def records() -> list[bytes]:
    files = (PARITY / "example.jsonl", PARITY / "ranking.jsonl")
    cases = [json.loads(line) for file in files for line in file.read_text().splitlines()]
    return sorted({base64.b64decode(text) for case in cases for text in case.get("serialized", ())})


def checked(data: bytes) -> bytes:
    """The bytes, and then their masked CRC32C."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def seeds(target: str) -> list[bytes]:
    if target == "parquet":
        return [path.read_bytes() for path in sorted(Path(__file__).parent.glob("parquet_seeds/*"))]
    if target == "inflate":
        texts = [b"".join(records()[:40]), b"ab" * 300_000, *TEXTS["csv"]]
        return [zlib.compress(text, level, -15)[:4096] for text in texts for level in (0, 1, 9)]
    if target == "framing":
        frames = [checked(struct.pack("<Q", len(record))) + checked(record) for record in records()]
        return [b"".join(frames[first : first + 4]) for first in range(0, len(frames), 4)]
    return records() if target == "example" else TEXTS[target]


if __name__ == "__main__":
    for number, seed in enumerate(seeds(sys.argv[1])):
        Path(sys.argv[2], f"seed-{number}").write_bytes(seed)
