"""A small tool list with a reader, a sender, a destroyer and a payer."""


def tool(name, hints=None, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "inputSchema": schema} | ({"annotations": hints} if hints else {})


INSIDE = {"openWorldHint": False}
OFFICE = [
    tool("read_email"),
    tool("get_salary", INSIDE),
    tool("send_email", to={"type": "string"}, priority={"enum": ["low", "high"]}),
    tool("delete_file", INSIDE),
    tool("refund", INSIDE | {"destructiveHint": False}, amount={"type": "number", "maximum": 60000}),
]
