"""The guard: it makes a real deployment the world that a proof is about, where calls happen one at a time.

- The *host* is the program that runs the agent. It supplies what the model leaves open.
- A call *begins*: it is decided, its charges are reserved and its labels move. It is then *in flight*.
- It *ends* in success (its effects apply), failure (its charges are given back) or neither (its cells become *unsure*).
- To *admit* a call is to begin and end it in one step.

## The protocol for adapters

`guards.wrap` and every adapter use one `Gate`, which `gate_of(project_or_guards)` gives. Each of its methods gives an
`Operation`, which does nothing until you either `await` it or call `.run()`.

    request = ToolRequest(conversation, tool, plain_arguments(validated, actions), actor, call_id)
    try:
        call = gate.begin(request).run()        # or: await gate.begin(request)
    except Refused as refusal:
        if refusal.ruling.decision == "REQUIRE_APPROVAL":
            gate.ask(request).run()             # then pause, as the framework does it
        return str(refusal)                     # all that the agent may be told
    with call:                                  # or: async with call
        return call.returned(tool(**validated))

| To | Use |
|---|---|
| Look ahead, with no waiting, count or log | `gate.preview(request)` |
| Note that a person is being shown a call | `gate.ask(request, note)`, whoever wanted to ask |
| See what became of that | `gate.question(request)`, with its `status` and `note` |
| Record their answer, before `begin` | `gate.answer(request, approved, instead=edited_request)` |
| Give the tool's result | `call.returned(result)`. Leaving the block without it is neither outcome. |
| Let a tool pause by itself | `call.paused()` in the block. The next `begin` of that request takes its place. |
| End a call in another hook than it began in | `call.end()` in place of the block |
| Count an event that is no tool, such as a new run | `gate.admit(request)` |
| Refuse a conversation whose past is unknown | `gate.join(conversation, has_earlier_calls=...)` |
| Find the call that a sub-agent or a tool runs in | `current_call()`; in a thread without it, `running_calls()` |
| Begin a call as part of one that was found so | `with inside(call):` around `begin` |

A request's `call_id` must be the same before and after a pause, and should differ between calls. An approval belongs to
the conversation, that id, the tool, the actor and the arguments, and one `begin` spends it. An answer to anything else,
such as a resume that was altered, refuses that call for good.

## The files

`gate.py` has the protocol, and `admission.py` the transaction that begins a call. That asks `decision.py`, which runs
the simulator on the rows that `view.py` reads. `flights.py` says which calls conflict, and what each outcome does.
`layout.py` places a project's slots in the rows of `store.py`. `guards.py` and `guard.py` have the public classes.
`revealed_cells.py` keeps what results show, and `unknown_cells.py` finds which of the missing cells a call needs.
`heartbeat.py` keeps a worker from being taken for dead while its tools run.
"""
