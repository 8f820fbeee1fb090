"""The workbench's style sheet, for what widget attributes cannot say."""

# The browser changes a control at once, but a busy kernel hears of it late. Each control carries the value that the
# kernel knows as a class, so the page itself can tell when the two differ and hide the verdict until they agree.
_AHEAD_OF_KERNEL = ", ".join(
    [
        *(
            f".pf-is-{value} option:checked:not([value={value}])"
            for value in ("allow", "ask", "deny", "attentive", "careless")
        ),
        ".pf-is-on input:not(:checked)",
        ".pf-is-off input:checked",
    ]
)

STYLE = f"""<style>
.pf-workbench:has({_AHEAD_OF_KERNEL}) .pf-outcome > * {{ visibility: hidden; }}
.pf-workbench:has({_AHEAD_OF_KERNEL}) .pf-status::before {{
  content: "Waiting for the kernel \\2026"; position: absolute; padding: 12px 19px; opacity: .7;
}}
.pf-workbench .pf-outcome > .widget-html-content {{ min-width: 0; }}
.pf-workbench .widget-dropdown > select {{ appearance: auto; background-image: none; padding: 0 2px; }}
.pf-workbench .pf-is-allow > select {{ background-color: rgba(47,158,91,.18); border-color: rgba(47,158,91,.7); }}
.pf-workbench .pf-is-ask > select {{ background-color: rgba(214,153,10,.2); border-color: rgba(214,153,10,.8); }}
.pf-workbench .pf-is-deny > select {{ color: var(--jp-ui-font-color2, #757575); }}
.pf-workbench option {{ background-color: var(--jp-layout-color1, #fff); color: var(--jp-ui-font-color1, #000); }}
.pf-workbench .pf-switch label {{ display: flex; align-items: center; height: 100%; }}
.pf-workbench .pf-clipped > .widget-html-content {{ overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }}
</style>"""
