/* push_frames(job) pushes frames until none is left or one gives a decision, and then returns
 * true. The job is five words: state, frame, output, frames left, bytes to the next frame.
 * Only the emulator calls it, so it saves no register and leaves the stack to the model. */
    .syntax unified
    .section .harness, "ax"
    .global push_frames
    .balign 4
    .thumb_func
push_frames:
    mov r8, lr
    mov r4, r0
    ldr r5, [r4, #4]
    ldr r6, [r4, #12]
    ldr r7, [r4, #16]
1:  ldr r0, [r4]
    mov r1, r5
    ldr r2, [r4, #8]
    bl model_push
    adds r5, r7
    subs r6, #1
    beq 2f
    cmp r0, #0
    beq 1b
2:  str r5, [r4, #4]
    str r6, [r4, #12]
    bx r8
