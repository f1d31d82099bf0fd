"""Images in the composer and in the transcript."""

import base64
import struct
import zlib

from console import button, composer, messages, replay, send
from model_server import call, say
from playwright.sync_api import expect


def png(width: int = 600, height: int = 300) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    rows = b"".join(b"\0" + bytes([row % 256, 90, 200]) * width for row in range(height))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def attach(page, files: dict[str, bytes], kind: str = "image/png"):
    with page.expect_file_chooser() as chooser:
        button(page, "Attach files").click()
    chooser.value.set_files(
        [{"name": name, "mimeType": kind, "buffer": data} for name, data in files.items()]
    )


def hand_over(page, how: str, name: str):
    composer(page).evaluate(
        """(box, [how, name, bytes]) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], name, {type: "image/png"}));
            const Kind = how === "paste" ? ClipboardEvent : DragEvent;
            const options = {clipboardData: data, dataTransfer: data, bubbles: true};
            box.dispatchEvent(new Kind(how, options));
        }""",
        [how, name, list(png(200, 300))],
    )


def expect_pictures(within, names: list[str]):
    pictures = within.get_by_role("img")
    expect(pictures).to_have_count(len(names))
    assert [each.get_attribute("aria-label") for each in pictures.all()] == names


def test_images_are_chosen_pasted_dropped_and_sent_without_text(open_session, model, page):
    open_session("ask", {"primary": {"images": True}})
    attach(page, {"chosen.png": png(), "unwanted.png": png()})
    hand_over(page, "paste", "pasted.png")
    hand_over(page, "drop", "dropped.png")
    button(page, "Remove unwanted.png").click()
    page.get_by_role("link", name="Library").click()
    expect(composer(page)).to_have_count(0)
    page.go_back()
    names = ["chosen.png", "pasted.png", "dropped.png"]
    expect_pictures(page.locator(".composer"), names)

    model.reply(say("Seen."))
    button(page, "Send").click()
    expect(messages(page)).to_have_text(["Seen."])
    expect_pictures(page.locator(".composer"), [])
    expect_pictures(page.get_by_role("log"), names)
    assert [part["type"] for part in model.last_heard("user")[0]].count("image_url") == 3
    page.reload()
    expect_pictures(page.get_by_role("log"), names)


def test_a_refusal_keeps_the_text_and_the_images(open_session, model, page):
    open_session("ask")
    attach(page, {"good.png": png(), "bad.png": b"Not a picture."})
    composer(page).fill("Look.")
    button(page, "Send").click()
    expect(page.get_by_role("alert")).to_contain_text("Cannot use the image bad.png")
    expect(composer(page)).to_have_value("Look.")
    model.reply(say("Seen."))
    button(page, "Remove bad.png").click()
    button(page, "Send").click()
    expect(messages(page)).to_have_text(["Look.", "Seen."])
    expect_pictures(page.get_by_role("log"), ["good.png"])


def test_what_the_hub_would_refuse_is_not_attached(open_session, page):
    open_session("ask")
    refusal = page.locator(".composer .notice")
    attach(page, {"a.pdf": bytes(17 << 20)}, "application/pdf")
    expect(refusal).to_contain_text("a.pdf: a message takes up to 16 MiB of files")
    attach(page, {"huge.png": bytes(21 << 20)})
    expect(refusal).to_contain_text("huge.png: it is over the limit of 20 MiB")
    attach(page, {"a.png": bytes(13 << 20), "b.png": bytes(13 << 20)})
    expect(refusal).to_contain_text("b.png: a message takes up to 24 MiB")
    attach(page, {f"{number}.png": png() for number in range(2, 10)})
    expect(refusal).to_contain_text("9.png: a message takes up to 8 images")
    expect(page.locator(".attachment")).to_have_count(8)


def test_an_image_that_a_tool_read_is_shown_and_its_description_folded(
    open_session, model, page, workspace
):
    (workspace / "chart.png").write_bytes(png())
    providers = {"primary": {"images": False}, "eyes": {"model": "seeing", "images": True}}
    open_session("approve", providers, modality_assist_model="eyes")
    model.reply(call("read_file", path="chart.png"))
    model.reply(say("A gradient."))
    model.reply(say("Done."))
    send(page, "Read it.")
    expect(messages(page)).to_have_text(["Read it.", "Done."])
    expect(page.locator(".tool").get_by_role("img", name="chart.png")).to_be_visible()
    expect(page.get_by_text("A gradient.")).to_be_hidden()
    page.get_by_text("What the model was told of an image").click()
    expect(page.get_by_text("A gradient.")).to_be_visible()


def test_only_a_png_or_jpeg_is_drawn_whatever_an_event_says(open_session, page):
    open_session("ask")
    svg = encoded(b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    jpeg = encoded(page.screenshot(type="jpeg"))
    images = [
        {"name": name, "media_type": kind, "data": data, "width": 10**9, "height": 1}
        for name, kind, data in [
            ("svg", "image/svg+xml", svg),
            ("disguised", "image/png", svg),
            ("cut", "image/png", encoded(png()[:20])),
            ("<b>photo</b>", "image/jpeg", jpeg),
        ]
    ]
    message = {"type": "input", "id": "1", "kind": "message", "text": "", "images": images}
    replay(page, message, {"type": "run_started", "input": "1"})
    expect_pictures(page.get_by_role("log"), ["<b>photo</b>"])
    expect(page.locator(".thumbnail .hint")).to_have_text(
        ["Cannot show svg", "Cannot show disguised", "Cannot show cut"]
    )
