// Windows' shells leave wildcards to the program. This asks MinGW's start-up code to expand them.
extern "C" {
int _dowildcard = -1;
}
