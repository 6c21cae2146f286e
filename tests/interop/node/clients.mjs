// Sends one mail with nodemailer and one with Resend's SDK. The test that runs this reads what arrives.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFileSync } from "node:fs";
import { argv } from "node:process";

import nodemailer from "nodemailer";
import { Resend } from "resend";

/** @type {string[]} */
const [url, smtpPort, key, authority] = argv.slice(2);
const mail = {
  from: "Shop <shop@example.com>",
  subject: "Receipt",
  html: "<p>Thanks</p>",
  attachments: [{ filename: "file.bin", content: Buffer.from([0, 255, 13, 10]) }],
};

const smtp = nodemailer.createTransport({
  host: "127.0.0.1",
  port: Number(smtpPort),
  requireTLS: true,
  tls: { ca: readFileSync(authority) },
  auth: { user: "postrider", pass: key },
});
assert.match((await smtp.sendMail({ ...mail, to: "smtp@example.org" })).response, /^250 /);

const resend = new Resend(key, { baseUrl: `${url}/resend` });
const sent = await resend.emails.send({ ...mail, to: "sdk@example.org" }, { idempotencyKey: "k" });
assert.equal((await resend.emails.get(sent.data?.id ?? "")).data?.html, mail.html);

const later = await resend.emails.send({ ...mail, to: "later@example.org", scheduledAt: "in 10 min" });
assert.equal((await resend.emails.cancel(later.data?.id ?? "")).error, null);
assert.equal((await resend.emails.send({ ...mail, to: "nope" })).error?.name, "validation_error");
