// Stands in for a Windows program by running PREFIX with this program's arguments behind it.
#include <windows.h>
#include <shlwapi.h>

int main(void) {
    static wchar_t line[32768] = PREFIX L" ";
    wcsncat(line, PathGetArgsW(GetCommandLineW()), ARRAYSIZE(line) - wcslen(line) - 1);

    STARTUPINFOW streams = {.cb = sizeof streams, .dwFlags = STARTF_USESTDHANDLES};
    streams.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    streams.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    streams.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    PROCESS_INFORMATION started;
    DWORD exit_code = 127;
    if (CreateProcessW(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &streams, &started)) {
        WaitForSingleObject(started.hProcess, INFINITE);
        GetExitCodeProcess(started.hProcess, &exit_code);
    }
    return exit_code;
}
