"""Someone who uses the console over plain HTTP, as its script does."""

import re

import httpx

SCRIPTED = {"Turnwheel-Console": "1"}


class Visitor(httpx.Client):
    def sign_in(self, token, **fields):
        return self.post("/console/sign-in", data={"token": token, **fields})

    @property
    def form_key(self):
        return re.search(r'name="form_key" value="(\w+)"', self.get("/console/waiting").text)[1]

    def act(self, receipt, action, headers=SCRIPTED, **fields):
        path = f"/console/turns/{receipt.turn_id}"
        path += "" if action in ("cancel", "resume") else f"/receipts/{receipt.id}"
        return self.post(f"{path}/{action}", data={"form_key": self.form_key, **fields}, headers=headers)
