// Shows whether a compiler's child outlives the tool. This one program has three roles:
//   cancel.exe --kill COMMAND   runs the tool, kills it, and prints whether the child still runs
//   cancel.exe --wait COMMAND   does the same, but lets the tool end by itself
//   cancel.exe --child          writes its ID into a file, and sleeps
//   cancel.exe ...              is the compiler, which starts the child and sleeps for HANG ms
#include <stdio.h>
#include <string.h>
#include <windows.h>

#define ID_FILE "C:\\child.id"
#define PATIENCE 60000

static HANDLE start(const char *program, char *line) {
    STARTUPINFOA startup = {sizeof startup};
    PROCESS_INFORMATION process;
    if (!CreateProcessA(program, line, 0, 0, FALSE, 0, 0, 0, &startup, &process)) ExitProcess(2);
    return process.hProcess;
}

static HANDLE wait_for_child(void) {
    for (int waited = 0; waited < PATIENCE; waited += 50, Sleep(50)) {
        DWORD id;
        FILE *file = fopen(ID_FILE, "rb");
        if (!file) continue;
        int has_id = fread(&id, sizeof id, 1, file);
        fclose(file);
        if (has_id) return OpenProcess(SYNCHRONIZE | PROCESS_TERMINATE, FALSE, id);
    }
    return 0;
}

static int observe(int should_kill, char *command) {
    remove(ID_FILE);
    HANDLE tool = start(0, command), child = wait_for_child();
    if (!should_kill) WaitForSingleObject(tool, PATIENCE);
    TerminateProcess(tool, 1);
    if (!child) return puts("the compiler's child was not seen"), 1;
    int has_ended = WaitForSingleObject(child, 5000) == WAIT_OBJECT_0;
    TerminateProcess(child, 1);
    puts(has_ended ? "the child has ended" : "the child still runs");
    return 0;
}

int main(int count, char **words) {
    const char *role = count > 1 ? words[1] : "";
    if (!strcmp(role, "--kill") || !strcmp(role, "--wait"))
        return observe(!strcmp(role, "--kill"), words[2]);
    if (!strcmp(role, "--child")) {
        DWORD id = GetCurrentProcessId();
        FILE *file = fopen(ID_FILE, "wb");
        fwrite(&id, sizeof id, 1, file);
        fclose(file);
        Sleep(PATIENCE);
    } else if (GetFileAttributesA(ID_FILE) == INVALID_FILE_ATTRIBUTES) {
        char self[MAX_PATH], line[] = "cancel --child";
        GetModuleFileNameA(0, self, sizeof self);
        start(self, line);
        wait_for_child();
        Sleep(HANG);
    }
    return 1;
}
