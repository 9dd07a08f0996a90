/* The file of `coppice --pid-file`. */
#ifndef OS_PID_FILE_H
#define OS_PID_FILE_H

/* `path` is absolute. Returns 0 or an error for logfile_explain(). */
int pid_file_write(const char *path, int pid);
/* Unless it holds another pid, as when this Coppice was refused because that one runs. */
void pid_file_remove(const char *path, int pid);

#endif
