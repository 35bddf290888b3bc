"""Reading questions, answers and chunks out of whatever shape an app or its trace gives them. No I/O."""
