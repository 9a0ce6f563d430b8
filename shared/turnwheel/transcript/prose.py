"""All that turnwheel itself says to a model, other than in its own tools' descriptions and results.

A `%s` is filled in with `%`, or by Lua's `format`: scripts name these as `prose.NAME`.
"""

#: Begins a message that the model reads as the user's, though the user did not write it.
OURS = "[turnwheel] "

# The result of a call that did not run, or may not have.
NOT_STARTED = "This call was not started: %s."
OUTCOME_UNKNOWN = (
    "The outcome of this call is unknown: %s after it started. It may or may not have taken effect."
)
REPEATS_UNKNOWN_CALL = (
    "This call was not run: the outcome of an identical call made earlier is unknown, and running it again "
    "could repeat its effect. Check the outcome another way, or tell the user."
)
OUT_OF_CALLS = "This call was not started: the turn reached its limit of %s tool calls."
DENIED = "This call was denied and did not run"
CLIENT_FAILED = "This call failed"
CUT_SHORT = "This call was not run: the response was cut short (%s)."
TOO_MANY_CALLS = "This call was not run: one response may make at most %s calls."
MALFORMED_ARGUMENTS = "This call was not run: its arguments are not a JSON object: %s"
TOOL_GONE = "The tool %s is no longer available."
NOW_NEEDS_APPROVAL = "This call was not run: %s now needs approval."
INVALID_ARGUMENTS = "Invalid arguments: %s"
INPUT_TOO_DEEP = "The input is nested too deeply."

# Causes, which complete NOT_STARTED and OUTCOME_UNKNOWN.
TURN_WAS = "the turn was %s"
STEERED = "the user sent a new message"
TURN_ENDED = "the turn ended (%s)"
OUT_OF_TIME = "the turn ran out of time"
OUT_OF_MEMORY = "there was no room to store its result"
NO_DECISION = "no %s came in time"
REVOKED = "an operator revoked it"
WORKER_LOST = "its worker was lost"
WORKER_STOPPED = "its worker was stopped"
TAKEN_OVER = "it was taken from its worker"
TIMED_OUT = "it timed out %g s"
HELD_TOO_LONG = "it could not begin within %g s"
LOOP_BLOCKED = "its worker was blocked"
STRAY_CANCEL = "other code in its worker cancelled it"
PROCESS_CRASHED = "its process crashed (%s)"
PROCESS_DID_NOT_START = "its process could not be started"
CONNECTION_LOST = "its connection was lost (%s)"

# The result of a call that ran.
EDITED = "[An approver changed this call's input to: %s]\n%s"
EDITED_CALL = "%s after an approver changed its input to %s"
RESULT_TOO_DEEP = "The %s ran, but its result is nested too deeply."
RESULT_TOO_LARGE_FOR_CELL = "The tool ran, but its result is over the 8 MiB that a cell may receive."
JOURNAL_FULL = "The call completed, but one cell may receive only 256 MiB of results."
TRUNCATED = "\n[Truncated: this result has %s bytes and was cut to %s KiB.]"
FAILED_AFTER_RUNNING = "The tool ran, but then: %s"
FAILED = "The call failed."
CELL_CALLS = "\n\n[This cell's calls: %s.]"
CALLS_WITH_INPUTS = "%s with %s"
OTHER_REFUSED_CALLS = "other calls refused"
NO_CALLS = "none"
PAYMENT_REFUSALS = {
    "over_cap": "The payment was not made: it would take this turn past its spending cap.",
    "already_paid": "The payment was not made: this call has paid already, and never pays twice.",
    "closed": "The payment was not made: the call has ended.",
}
FILES_GONE = (
    "This call was not started: the machine that had the workspace's files is gone. "
    "The workspace is empty now, and works as before."
)
CHARGE_REFUSALS = {
    "over_cap": "This was not done: it would cost more than is left of the cost cap or the budget.",
    "unpriced": "This was not done: spending is limited here, and the operator has not given its price.",
    "closed": "This was not done: the call has ended.",
}

# Sub-agents.
AGENT_DESCRIPTION = "Gives a task to the agent %s, and returns its answer."
TASK_DESCRIPTION = "The whole task. The agent sees nothing else of this conversation."
AGENT_STOPPED = "The agent did not finish: %s.\n\n[Its calls: %s.]"
AGENT_CANCELLED = "it was cancelled"
AGENT_AT_LIMIT = "it reached a limit (%s)"
CALLS_UNDER_WAY = "others under way, which may or may not take effect (%s)"
TOO_DEEP = "This call was not run: sub-agents may be only %s deep."
TOO_MANY_AGENTS = "This call was not run: a turn may have only %s sub-agents in all."

# Structured output.
SUBMIT_DESCRIPTION = (
    "Submit the result of this task as one object. You must call this once before you finish: text in your "
    "reply, JSON included, does not count as a submission. If the object is rejected, call again."
)
SUBMISSION_ACCEPTED = "Accepted. Now finish your reply."
SUBMISSION_IS_FINAL = "Accepted."
SUBMISSION_STANDS = "An earlier submission was accepted, and it stands. Finish your reply."
SUBMISSION_REJECTED = "The submission was rejected: %s"
TOO_MANY_DIGITS = (
    "a number has too many digits. Give at most 15 significant ones, or a string where one is allowed."
)
SUBMIT_REMINDER = (
    OURS + "You have not submitted your result. Call submit_output with it now: text does not count."
)

# Notes between responses.
REVIEW = (
    "Before you finish, review your work against the outcome and the rubric below. Fix whatever falls short, "
    "using tools if you need them. Then give your final answer in full, without mentioning this review.\n\n"
    "Outcome:\n%s\n\nRubric:\n%s"
)
NO_MORE_SEARCHES = "The limit on web searches has been reached. Go on with what you have found."
REPLY_WAS_EMPTY = OURS + "Your reply was empty. Go on with the task, or give your final answer."
#: Said as the model, for a server that takes no user message after a result or another user message.
FILLER = "Noted."
GO_ON = OURS + "The task was interrupted here. Go on with it, and repeat nothing that has been done."
SUM_UP = OURS + (
    "The conversation is too long, and what you see above is about to be shortened. Write the notes that you "
    "will need to go on without it: what the user wants, the facts and identifiers that you have learned, "
    "what has been done and how it ended, and what is left to do. Include whatever an earlier summary says "
    "that still matters. Call no tool, and write nothing but the notes."
)

# What has become known of a call whose outcome was unknown. The first is completed by one of the next three.
UPDATE = OURS + "The outcome of an earlier call, %s, was unknown. %s"
ENDED_LATE = "It has since ended, and its status is: %s."
HAPPENED = "Someone has checked, and it did take effect. Do not repeat it."
DID_NOT_HAPPEN = "Someone has checked, and it did not take effect. It may be made again."
LATE_RESULT = "Its result: %s"
RECONCILERS_NOTE = "Their note: %s"

# In an imported history.
IMPORTED_INSTRUCTIONS = OURS + "At this point, the conversation had these instructions:\n\n%s"
CONVERSATION_BEGINS = OURS + "The conversation begins."

# What stands in for a part of the history that is left out.
SUMMARY = OURS + "Parts of this conversation are no longer shown. Your own summary of them:\n\n%s"
FOLDED_CALLS = OURS + "Some of your steps are no longer shown. They made these calls, which ended so:\n%s"
REWOUND = OURS + (
    "The user went back to this point, and what followed it is no longer shown. It made these calls, whose "
    "effects stand. Repeat none that changed something, unless the user asks for a second one:\n%s"
)
EARLIER_CALLS = "- Earlier, in all: %s"
RESULT_LEFT_OUT = "[The result is left out, %s. The call's status was: %s.]"
MESSAGE_LEFT_OUT = "[A message is left out, %s.]"
FILE_LEFT_OUT = "[A file of the type %s is left out, %s.]"
REST_LEFT_OUT = "\n[%s more characters are left out, %s.]"
FOR_ROOM = "to make room"
AS_REFUSED = "because the provider refused it"
