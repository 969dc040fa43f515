const char *known_option(void) { return "take"; }
