/*
 * Functions of known shapes. They are read, never run. Each place that a test expects is marked by
 * a symbol of type object and size 0, which no look-up by address can return.
 */
	.macro bare name
	.type \name, @function
\name:
	.endm

	.macro bare_end name
	.size \name, . - \name
	.endm

	.macro hidden name
	bare \name
	.cfi_startproc
	.endm

	.macro function name
	.globl \name
	.protected \name
	hidden \name
	.endm

	.macro end name
	.cfi_endproc
	bare_end \name
	.endm

	.macro mark name
	.type \name, @object
\name:
	.endm

	.macro save reg
	push \reg
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset \reg, 0
	.endm

	.macro restore reg
	pop \reg
	.cfi_adjust_cfa_offset -8
	.cfi_restore \reg
	.endm

	.weak imported, imported_data

	.text

/* Entries. */

function tests_first
	endbr64
	mov 16(%rdi), %eax
	test %eax, %eax
mark tests_first.probe
	jne 1f
1:	ret
end tests_first

function moves_arg
	mov %rdi, %r9
	xor %edi, %edi
	sub $40, %rsp
	.cfi_adjust_cfa_offset 40
	mov %rsi, 8(%rsp)
mark moves_arg.probe
	save %r12
	ud2
end moves_arg

function loses_arg
	mov %edi, %eax
	add $8, %rdi
mark loses_arg.probe
	jmp tests_first
end loses_arg

function writes_first
	movl $0, (%rdi)
	jmp tests_first
end writes_first

function calls_first
	sub $8, %rsp
	.cfi_adjust_cfa_offset 8
	call tests_first
	ud2
end calls_first

function loops_inside
	mov $1, %eax
1:	cmpl $0, (%rdi)
	jne 1b
	ret
end loops_inside

function loops_from_cold
	mov $1, %eax
.Lretry:
	cmpl $0, (%rdi)
	jne loops_from_cold.cold
	ret
end loops_from_cold

hidden loops_from_cold.cold
	pause
	jmp .Lretry
end loops_from_cold.cold

function spins
1:	lock decl (%rdi)
mark spins.probe
	jne 1b
	ret
end spins

function has_side_door
	mov $1, %esi
bare side_door
	test %esi, %esi
	jne 1f
1:	ret
bare_end side_door
end has_side_door

function starts_with_vex
	vzeroupper
	ret
end starts_with_vex

function starts_with_junk
	.byte 0x06
	ret
end starts_with_junk

bare sizeless
	ret

/* Exits. */

function with_cold
	save %rbx
	test %edi, %edi
	jne with_cold.cold
	restore %rbx
mark with_cold.exit0
	ret
end with_cold

hidden with_cold.cold
	.cfi_def_cfa_offset 16
	restore %rbx
mark with_cold.exit1
	ret
end with_cold.cold

function with_tails
	cmp $1, %edi
mark with_tails.exit0
	je with_cold
	jb 1f
mark with_tails.exit1
	jmp imported@PLT
mark with_tails.exit2
1:	jmp *%rsi
end with_tails

function with_table
	lea .Ltable(%rip), %rdx
	movslq (%rdx,%rdi,4), %rax
	add %rdx, %rax
	notrack jmp *%rax
mark with_table.exit0
.Lcase0:
	ret
.Lcase1:
	movl $0xc3c3c3c3, %eax
mark with_table.exit1
	ret
end with_table

hidden with_table.cold
mark with_table.exit2
.Lcase2:
	ret
end with_table.cold

	.pushsection .rodata
.Ltable:
	.long .Lcase0 - .Ltable, .Lcase1 - .Ltable, .Lcase2 - .Ltable
	.popsection

function with_computed_goto
	save %rbx
	jmp *(%rsi,%rdi,8)
	restore %rbx
mark with_computed_goto.exit0
	ret
end with_computed_goto

function with_data
	jmp 1f
	.byte 0xc3, 0xc3
1:	ret
end with_data

function with_overlap
	je 1f + 1
1:	lock incl (%rdi)
	ret
end with_overlap

bare bare_indirect
	jmp *%rax
bare_end bare_indirect

/* Calls. */

function caller
	save %rbx
	call tests_first
mark caller.direct
	call imported@PLT
mark caller.plt
	call *imported_data@GOTPCREL(%rip)
mark caller.got
	call *%rbx
mark caller.register
	ud2
end caller

/* Frames. */

function framed
	save %rbp
mark framed.pushed
	mov %rsp, %rbp
	.cfi_def_cfa_register %rbp
mark framed.based
	nop
	.cfi_register %rbp, %r9
mark framed.bp_moved
	nop
	.cfi_escape 0x0f, 3, 0x76, 0x78, 0x06	/* CFA = *(rbp - 8) */
	.cfi_escape 0x10, 6, 2, 0x76, 0x00	/* rbp is saved at rbp */
mark framed.realigned
	nop
	.cfi_def_cfa %r10, 0
mark framed.odd_base
	nop
	.cfi_undefined %rip
mark framed.root
	nop
end framed

function trampoline
	.cfi_signal_frame
	nop
end trampoline

	.globl start
bare start
	xor %ebp, %ebp
	call tests_first
mark start.called
	jmp *%r12
bare_end start

bare bare_clone
	xor %ebp, %ebp
	pop %rdi
	call *%r9
mark bare_clone.called
	hlt
bare_end bare_clone

bare bare_sigreturn
	mov $15, %rax
	syscall
bare_end bare_sigreturn

bare bare_framed
	push %rbp
	push %rbx
	sub $24, %rsp
1:	syscall
mark bare_framed.slept
	test %eax, %eax
	jne 1b
	call tests_first
mark bare_framed.called
	add $24, %rsp
	pop %rbx
	pop %rbp
	jmp tests_first
bare_end bare_framed

bare bare_noreturn
	push %rax
	call tests_first
mark bare_noreturn.called
bare_end bare_noreturn

/* Symbols. */

	.globl __aliased, aliased_and_longer
	.weak aliased
bare __aliased
bare aliased_and_longer
bare aliased
bare ali
	ret
bare_end __aliased
bare_end aliased_and_longer
bare_end aliased
bare_end ali
mark gap
	int3

	.data
bare in_data
	.byte 0xc3
bare_end in_data

	.bss
	.type big_lock, @object
big_lock:
	.zero 65536
	.size big_lock, . - big_lock

	.section .note.GNU-stack, "", @progbits
