"""A condition of the reference study: `cot` with a second chance, such as `direct` has."""

FOLLOW_UP = "So which option is correct? Reply with its letter and nothing else."


async def cot_then_letter(unit):
    """If the reasoning names no option, or is cut off, ask for the letter in the same conversation."""
    [call] = unit.transcript(await unit.result("cot"))
    messages = call.request["messages"]
    reasoning = await unit.ask(messages, max_tokens=call.request["max_tokens"])  # reused, and counted as its cost
    if unit.read(reasoning).answer is not None:
        return reasoning
    turns = [{"role": "assistant", "content": reasoning.text}, {"role": "user", "content": FOLLOW_UP}]
    return await unit.ask([*messages, *turns])
